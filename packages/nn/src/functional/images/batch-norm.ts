import {
  batchNormInference,
  batchNormTraining,
  batchPeers,
  checkOptions,
  checkValue,
  isVariable,
  rules,
  scoped,
  sharedBatchNorm,
  tf,
  type Rules,
} from '@fulgur/runtime';
import { checkShape, checkTensor, shapeMismatch, showShape, tensorRule } from '../arguments.js';

/** The options of {@link groupNorm}. */
export interface ChannelNormOptions {
  /** Multiplies the normalized values. It has one value for each channel. */
  weight?: tf.Tensor;
  /** Is added last. It has one value for each channel. */
  bias?: tf.Tensor;
  /** Is added to the variance. Defaults to 1e-5. */
  eps?: number;
}

/** The options of {@link batchNorm}. */
export interface BatchNormOptions extends ChannelNormOptions {
  /** Whether the batch's own statistics are used, and the running ones updated. Defaults to `false`. */
  training?: boolean;
  /** The batch's share in the new running statistics. Defaults to 0.1. */
  momentum?: number;
}

const OWNER = 'batchNorm';
export const CHANNEL_NORM_RULES: Rules<ChannelNormOptions> = {
  weight: tensorRule,
  bias: tensorRule,
  eps: rules.nonNegative,
};
const RULES: Rules<BatchNormOptions> = { ...CHANNEL_NORM_RULES, training: rules.boolean, momentum: rules.fraction };
const UPDATED = rules.custom('a variable in training, which updates it', isVariable);

/** Checks that each of `vectors` has one value for each channel of `x`, and returns how many that is. */
export function checkPerChannel(owner: string, x: tf.Tensor, vectors: Record<string, tf.Tensor | undefined>): number {
  checkTensor(owner, 'x', x);
  if (x.rank < 2) throw shapeMismatch(owner, `x must be [batch, ..., channels], not ${showShape(x.shape)}.`);
  for (const [name, vector] of Object.entries(vectors)) {
    if (vector === undefined) continue;
    checkTensor(owner, name, vector);
    checkShape(owner, name, vector, x.shape.slice(-1));
  }
  return x.shape.at(-1)!;
}

/** Normalizes by the statistics of the batch, which under `syncBatchnorm` is that of all ranks. */
export function normalizeByBatch(
  x: tf.Tensor,
  running: readonly [mean: tf.Tensor, variance: tf.Tensor] | undefined,
  { weight, bias, eps = 1e-5, momentum = 0.1 }: BatchNormOptions,
): [y: tf.Tensor, nextMean: tf.Tensor, nextVariance: tf.Tensor] {
  const channels = x.shape.at(-1)!;
  const [movingMean, movingVariance] = running ?? [tf.zeros([channels]), tf.ones([channels])];
  const inputs = { x, scale: weight, offset: bias, movingMean, movingVariance };
  const attrs = { axis: x.rank - 1, epsilon: eps, momentum: 1 - momentum };
  const peers = batchPeers();
  if (!peers && x.size === 0) return [tf.clone(x), tf.clone(movingMean), tf.clone(movingVariance)];
  if (!peers && x.size === channels) {
    throw shapeMismatch(
      OWNER,
      `a batch's statistics need more than one value for each channel, and x is ${showShape(x.shape)}. ` +
        'Call eval() first, or give the DataLoader dropLast: true.',
    );
  }
  const [y, mean, variance] = peers ? sharedBatchNorm(peers, inputs, attrs) : batchNormTraining(inputs, attrs);
  return [y!, mean!, variance!];
}

/**
 * Standardizes each channel of `x`, `[batch, ..., channels]`, then scales and shifts. In training it uses the batch's
 * statistics, and updates the running ones if they are given.
 */
export function batchNorm(
  x: tf.Tensor,
  runningMean: tf.Tensor | undefined,
  runningVar: tf.Tensor | undefined,
  options: BatchNormOptions = {},
): tf.Tensor {
  checkOptions(OWNER, options, RULES);
  const { weight, bias, eps = 1e-5, training = false } = options;
  checkPerChannel(OWNER, x, { runningMean, runningVar, weight, bias });
  if (training && !runningMean && !runningVar) return scoped(() => normalizeByBatch(x, undefined, options)[0]);
  checkValue(OWNER, 'runningMean', runningMean, training ? UPDATED : tensorRule);
  checkValue(OWNER, 'runningVar', runningVar, training ? UPDATED : tensorRule);
  const [movingMean, movingVariance] = [runningMean as tf.Variable, runningVar as tf.Variable];
  return scoped(() => {
    if (!training) {
      const inputs = { x, scale: weight, offset: bias, movingMean, movingVariance };
      return x.size === 0 ? tf.clone(x) : batchNormInference(inputs, { axis: x.rank - 1, epsilon: eps })[0];
    }
    const [y, mean, variance] = normalizeByBatch(x, [movingMean, movingVariance], options);
    movingMean.assign(mean);
    movingVariance.assign(variance);
    return y;
  });
}
