import { attention, causalBias, checkOptions, detach, rules, scoped, tf, type Rules } from '@fulgur/runtime';
import { checkBroadcast, checkTensor, shapeMismatch, showShape, tensorRule } from './arguments.js';

/** The options of {@link scaledDotProductAttention}. */
export interface AttentionOptions {
  /** Query `i` attends only to keys 0 to `i`. */
  isCausal?: boolean;
  /** Broadcast to `[..., queries, keys]`. If bool, true means "may attend". If float32, it is added to the scores. */
  attnMask?: tf.Tensor;
  /** The share of attention weights to drop. It applies in every mode, so pass 0 (the default) when evaluating. */
  dropoutP?: number;
  /** Multiplies the scores. Defaults to one over the square root of the queries' last axis. */
  scale?: number;
}

const OWNER = 'scaledDotProductAttention';
export const DROPOUT_RULE = rules.numeric('a number from 0 to below 1', (value) => value >= 0 && value < 1);
const RULES: Rules<AttentionOptions> = {
  isCausal: rules.boolean,
  attnMask: tensorRule,
  dropoutP: DROPOUT_RULE,
  scale: rules.finite,
};

/** The leading axes that the three tensors broadcast to. */
function batchShape(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor): number[] {
  const all = [query, key, value];
  const rank = Math.max(query.rank, key.rank, value.rank);
  const sizesAt = Array.from({ length: rank - 2 }, (_, axis) => all.map(({ shape }) => shape.at(axis - rank) ?? 1));
  const batch = sizesAt.map((sizes) => sizes.find((size) => size !== 1) ?? 1);
  const fits =
    all.every((tensor) => tensor.rank >= 2) &&
    query.shape.at(-1) === key.shape.at(-1) &&
    key.shape.at(-2) === value.shape.at(-2) &&
    sizesAt.every((sizes, axis) => sizes.every((size) => size === 1 || size === batch[axis]));
  if (fits) return batch;
  throw shapeMismatch(
    OWNER,
    'query, key and value must be [..., queries, width], [..., keys, width] and [..., keys, valueWidth], not ' +
      `${all.map(({ shape }) => showShape(shape)).join(', ')}.`,
  );
}

/** A mask as a bias for the scores. A query that may attend to nothing gets no bias, and is not `live`. */
function maskAsBias(mask: tf.Tensor, scoresShape: number[], isCausal: boolean) {
  checkTensor(OWNER, 'attnMask', mask, ['bool', 'float32']);
  checkBroadcast(OWNER, 'attnMask', mask, scoresShape);
  const given = mask.dtype === 'bool' ? tf.log(tf.cast(mask, 'float32')) : mask;
  const bias = isCausal ? tf.add(given, causalBias(scoresShape.at(-2)!, scoresShape.at(-1)!)) : given;
  const live = tf.notEqual(bias.rank > 0 ? tf.max(detach(bias), -1, true) : detach(bias), -Infinity);
  // A row of -Infinity would put NaN into the softmax and its gradient.
  return { bias: tf.where(live, bias, tf.scalar(0)), live: tf.cast(live, 'float32') };
}

/** What {@link scaledDotProductAttention} multiplies the values by, for tensors that are known to fit. */
export function attentionWeights(
  query: tf.Tensor,
  key: tf.Tensor,
  options: Omit<AttentionOptions, 'scale'>,
): tf.Tensor {
  const { isCausal = false, attnMask, dropoutP = 0 } = options;
  return scoped(() => {
    const scores = tf.matMul(tf.mul(query, 1 / Math.sqrt(query.shape.at(-1)!)), key, false, true);
    const masked = attnMask && maskAsBias(attnMask, scores.shape, isCausal);
    const bias = masked?.bias ?? (isCausal ? causalBias(query.shape.at(-2)!, key.shape.at(-2)!) : undefined);
    const weights = tf.softmax(bias ? tf.add(scores, bias) : scores);
    return tf.dropout(masked ? tf.mul(weights, masked.live) : weights, dropoutP);
  });
}

/**
 * `softmax(query · keyᵀ · scale) · value`, for tensors of shape `[..., queries, width]`, `[..., keys, width]` and
 * `[..., keys, valueWidth]`, whose leading axes broadcast. A query that may attend to no key gives zeros.
 */
export function scaledDotProductAttention(
  query: tf.Tensor,
  key: tf.Tensor,
  value: tf.Tensor,
  options: AttentionOptions = {},
): tf.Tensor {
  checkTensor(OWNER, 'query', query);
  checkTensor(OWNER, 'key', key);
  checkTensor(OWNER, 'value', value);
  checkOptions(OWNER, options, RULES);
  const batch = batchShape(query, key, value);
  const { isCausal = false, attnMask, dropoutP = 0, scale = 1 / Math.sqrt(query.shape.at(-1)!) } = options;
  const scoresShape = [...batch, query.shape.at(-2)!, key.shape.at(-2)!];
  const batched = (x: tf.Tensor) => {
    const shape = [...batch, ...x.shape.slice(-2)];
    return tf.util.arraysEqual(x.shape, shape) ? x : tf.broadcastTo(x, shape);
  };
  return scoped(() => {
    const masked = attnMask && maskAsBias(attnMask, scoresShape, isCausal);
    const dropout = dropoutP > 0 ? tf.dropout(tf.fill(scoresShape, 1), dropoutP) : undefined;
    const tensors = { query: batched(query), key: batched(key), value: batched(value), bias: masked?.bias, dropout };
    const result = attention(tensors, { scale, isCausal: isCausal && !masked });
    return masked ? tf.mul(result, masked.live) : result;
  });
}
