// Batch norm over a batch of which other processes hold the rest.
import * as tf from '@tensorflow/tfjs';
import { keptShape, range } from '../../base/shapes.js';
import { applyAffine, type batchNormTraining } from '../../ops/batch-norm.js';

/** The processes that share a batch. Each method adds up what all of them give it. */
export interface BatchPeers {
  /** How many values each channel has. */
  count(own: number): number;
  /** Sums by channel. It must be differentiable. */
  sum(own: tf.Tensor): tf.Tensor;
}

let current: BatchPeers | undefined;

export const batchPeers = (): BatchPeers | undefined => current;

/** Runs `fn` with every training batch norm layer taking its statistics over `peers`. */
export function withBatchPeers<T>(peers: BatchPeers | undefined, fn: () => T): T {
  const outer = current;
  current = peers;
  try {
    return fn();
  } finally {
    current = outer;
  }
}

/** As {@link batchNormTraining}. A process takes part even with no samples. */
export function sharedBatchNorm(
  peers: BatchPeers,
  ...[{ x, scale, offset, movingMean, movingVariance }, { axis, epsilon, momentum }]: Parameters<
    typeof batchNormTraining
  >
): tf.Tensor[] {
  const count = peers.count(x.size / x.shape[axis]!);
  if (count === 0) return [x, movingMean, movingVariance].map((tensor) => tf.clone(tensor));
  const axes = range(x.rank).filter((other) => other !== axis);
  const spread = (vector: tf.Tensor): tf.Tensor => tf.reshape(vector, keptShape(x.shape, axes));
  // Two passes: a variance from the sum of squares loses its digits when the mean is large.
  const mean = tf.div(peers.sum(tf.sum(x, axes)), count);
  const centred = tf.sub(x, spread(mean));
  const variance = tf.div(peers.sum(tf.sum(tf.square(centred), axes)), count);
  const factor = applyAffine(tf.rsqrt(tf.add(variance, epsilon)), scale);
  const blend = (old: tf.Tensor, fresh: tf.Tensor, correction: number): tf.Tensor =>
    tf.add(tf.mul(old, momentum), tf.mul(fresh, (1 - momentum) * correction));
  return [
    applyAffine(centred, spread(factor), offset && spread(offset)),
    blend(movingMean, mean, 1),
    blend(movingVariance, variance, count / Math.max(count - 1, 1)),
  ];
}
