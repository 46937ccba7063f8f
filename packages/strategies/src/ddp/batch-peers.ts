// The sums over ranks that `syncBatchnorm` takes its statistics from.
import { tf, type BatchPeers } from '@fulgur/runtime';
import type { RankGroup } from './rank-group.js';
import { reduceTensor } from './reduce-tensor.js';

/** `weightOf` gives what this rank's gradients will be multiplied by: 0 if it stands in with another's batch. */
export function peersIn(group: RankGroup, weightOf: () => number): BatchPeers {
  const sum = (own: tf.Tensor): tf.Tensor =>
    tf.customGrad(() => ({
      value: reduceTensor(group, weightOf() === 0 ? tf.zerosLike(own) : own, 'sum'),
      gradFunc(dy: tf.Tensor) {
        // Each rank's loss counts by its own weight, also in the gradients that it causes on another rank.
        const weight = weightOf();
        return sum(dy.mul(weight)).mul(weight && 1 / weight);
      },
    }))(own);
  const count = (own: number): number =>
    group.allGather(weightOf() === 0 ? 0 : own, 'batch norm').reduce((total, each) => total + each);
  return { sum, count };
}
