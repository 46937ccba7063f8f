import { attention, causalBias, checkOptions, rules, scoped, softenBias, tf, type Rules } from '@fulgur/runtime';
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
  /** Lets `key` and `value` have fewer heads than `query`, on axis -3. Each then serves as many consecutive ones. */
  enableGqa?: boolean;
}

const OWNER = 'scaledDotProductAttention';
export const DROPOUT_RULE = rules.numeric('a number from 0 to below 1', (value) => value >= 0 && value < 1);
const RULES: Rules<AttentionOptions> = {
  isCausal: rules.boolean,
  attnMask: tensorRule,
  dropoutP: DROPOUT_RULE,
  scale: rules.finite,
  enableGqa: rules.boolean,
};

const headsOf = ({ shape }: tf.Tensor): number => shape.at(-3) ?? 1;

/** The leading axes that the three tensors broadcast to. */
function batchShape(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, enableGqa = false): number[] {
  const all = [query, key, value];
  const rank = Math.max(query.rank, key.rank, value.rank);
  const sizesAt = Array.from({ length: rank - 2 }, (_, axis) => all.map(({ shape }) => shape.at(axis - rank) ?? 1));
  if (enableGqa && headsOf(key) === headsOf(value) && headsOf(query) % headsOf(key) === 0)
    sizesAt.at(-1)?.fill(headsOf(query));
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

function maskAsBias(mask: tf.Tensor, scoresShape: number[]): tf.Tensor {
  checkTensor(OWNER, 'attnMask', mask, ['bool', 'float32']);
  checkBroadcast(OWNER, 'attnMask', mask, scoresShape);
  return mask.dtype === 'bool' ? tf.log(tf.cast(mask, 'float32')) : mask;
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
    const masked = attnMask && softenBias(maskAsBias(attnMask, scores.shape), scores.shape, isCausal);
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
  const batch = batchShape(query, key, value, options.enableGqa);
  const { isCausal = false, attnMask, dropoutP = 0, scale = 1 / Math.sqrt(query.shape.at(-1)!) } = options;
  const scoresShape = [...batch, query.shape.at(-2)!, key.shape.at(-2)!];
  const batched = (x: tf.Tensor, leading: number[]) => {
    const shape = [...leading, ...x.shape.slice(-2)];
    return tf.util.arraysEqual(x.shape, shape) ? x : tf.broadcastTo(x, shape);
  };
  // Heads that are shared stay so.
  const keyBatch = batch.at(-1) ? batch.with(-1, Math.max(headsOf(key), headsOf(value))) : batch;
  return scoped(() => {
    const bias = attnMask && maskAsBias(attnMask, scoresShape);
    const tensors = {
      query: batched(query, batch),
      key: batched(key, keyBatch),
      value: batched(value, keyBatch),
      bias,
    };
    return attention(tensors, { scale, isCausal, rate: dropoutP });
  });
}
