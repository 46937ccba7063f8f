import { fusedDense, scoped, tf } from '@fulgur/runtime';
import { checkShape, checkTensor, shapeMismatch, showShape } from './arguments.js';

const OWNER = 'linear';

/** `x · weightᵀ + bias`, for `x` of shape `[..., inFeatures]` and `weight` of shape `[outFeatures, inFeatures]`. */
export function linear(x: tf.Tensor, weight: tf.Tensor, bias?: tf.Tensor): tf.Tensor {
  checkTensor(OWNER, 'x', x);
  checkTensor(OWNER, 'weight', weight);
  if (weight.rank !== 2 || x.shape.at(-1) !== weight.shape[1]) {
    throw shapeMismatch(
      OWNER,
      `x must be [..., inFeatures] and weight [outFeatures, inFeatures], not ${showShape(x.shape)} and ${showShape(weight.shape)}.`,
    );
  }
  if (bias !== undefined) {
    checkTensor(OWNER, 'bias', bias);
    checkShape(OWNER, 'bias', bias, [weight.shape[0]]);
  }
  const apply = (rows: tf.Tensor) =>
    fusedDense({ x: rows, kernel: weight, bias }, { relu: false, unitsFirst: true })[0];
  return x.rank > 1 ? apply(x) : scoped(() => tf.squeeze(apply(tf.expandDims(x)), [0]));
}
