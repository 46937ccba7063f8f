import { checkOptions, detach, requiresGrad, rules, scoped, tf, type Rule } from '@fulgur/runtime';
import { checkTensor, shapeMismatch, showShape } from './arguments.js';

/** The options of an embedding. */
export interface EmbeddingOptions {
  /** A row that gets no gradient. A negative one counts from the end. */
  paddingIdx?: number;
}

const OWNER = 'embedding';

export const rowRule = (rows: number): Rule =>
  rules.numeric(
    `an integer from ${-rows} to ${rows - 1}`,
    (row) => Number.isInteger(row) && row >= -rows && row < rows,
  );

/** The rows of `weight` that the int32 `ids` name, in the shape `[...ids.shape, width]`. */
export function embedding(ids: tf.Tensor, weight: tf.Tensor, options: EmbeddingOptions = {}): tf.Tensor {
  checkTensor(OWNER, 'ids', ids, ['int32']);
  checkTensor(OWNER, 'weight', weight);
  if (weight.rank !== 2) throw shapeMismatch(OWNER, `weight must be [rows, width], not ${showShape(weight.shape)}.`);
  const rows = weight.shape[0];
  checkOptions(OWNER, options, { paddingIdx: rowRule(rows) });
  const { paddingIdx } = options;
  return scoped(() => {
    const found = tf.gather(weight, ids);
    if (paddingIdx === undefined || !requiresGrad(found)) return found;
    const isPadding = tf.equal(tf.expandDims(ids, -1), tf.scalar((paddingIdx + rows) % rows, 'int32'));
    return tf.where(isPadding, detach(found), found);
  });
}
