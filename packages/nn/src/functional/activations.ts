import { checkValue, fusedSilu, rules, scoped, tf } from '@fulgur/runtime';
import { checkTensor } from './arguments.js';

function applied(owner: string, x: tf.Tensor, formula: () => tf.Tensor): tf.Tensor {
  checkTensor(owner, 'x', x);
  return scoped(formula);
}

/** tfjs's softmax takes only the last axis. */
function alongAxis(owner: string, x: tf.Tensor, dim: number, overLast: (x: tf.Tensor) => tf.Tensor): tf.Tensor {
  return applied(owner, x, () => {
    const isAxis = (axis: number) => Number.isInteger(axis) && axis >= -x.rank && axis < x.rank;
    checkValue(owner, 'dim', dim, rules.numeric(`an axis of [${x.shape.join(', ')}]`, isAxis));
    const [axis, last] = [(dim + x.rank) % x.rank, x.rank - 1];
    if (axis === last) return overLast(x);
    const swap = x.shape.map((_, index) => (index === axis ? last : index === last ? axis : index));
    return tf.transpose(overLast(tf.transpose(x, swap)), swap);
  });
}

/** `max(x, 0)`. */
export const relu = (x: tf.Tensor): tf.Tensor => applied('relu', x, () => tf.relu(x));

/** `min(max(x, 0), 6)`. */
export const relu6 = (x: tf.Tensor): tf.Tensor => applied('relu6', x, () => tf.relu6(x));

/** `x` where it is positive, and `negativeSlope · x` elsewhere. */
export function leakyRelu(x: tf.Tensor, negativeSlope = 0.01): tf.Tensor {
  checkValue('leakyRelu', 'negativeSlope', negativeSlope, rules.finite);
  return applied('leakyRelu', x, () => tf.leakyRelu(x, negativeSlope));
}

/** `x` where it is positive, and `alpha · (eˣ - 1)` elsewhere. */
export function elu(x: tf.Tensor, alpha = 1): tf.Tensor {
  checkValue('elu', 'alpha', alpha, rules.finite);
  return applied('elu', x, () => (alpha === 1 ? tf.elu(x) : tf.prelu(tf.elu(x), alpha)));
}

/** `1 / (1 + e⁻ˣ)`. */
export const sigmoid = (x: tf.Tensor): tf.Tensor => applied('sigmoid', x, () => tf.sigmoid(x));

/** The hyperbolic tangent. */
export const tanh = (x: tf.Tensor): tf.Tensor => applied('tanh', x, () => tf.tanh(x));

/** `x · sigmoid(x)`, also called swish. */
export const silu = (x: tf.Tensor): tf.Tensor => applied('silu', x, () => fusedSilu(x));

/** `log(1 + eˣ)`. */
export const softplus = (x: tf.Tensor): tf.Tensor => applied('softplus', x, () => tf.softplus(x));

/** `x · tanh(softplus(x))`. */
export const mish = (x: tf.Tensor): tf.Tensor => applied('mish', x, () => tf.mul(x, tf.tanh(tf.softplus(x))));

/** `relu6(x + 3) / 6`. */
export const hardsigmoid = (x: tf.Tensor): tf.Tensor =>
  applied('hardsigmoid', x, () => tf.div(tf.relu6(tf.add(x, 3)), 6));

/** `x · hardsigmoid(x)`. */
export const hardswish = (x: tf.Tensor): tf.Tensor => applied('hardswish', x, () => tf.mul(x, hardsigmoid(x)));

/** Turns the values along the axis `dim` into probabilities. */
export const softmax = (x: tf.Tensor, dim = -1): tf.Tensor => alongAxis('softmax', x, dim, tf.softmax);

/** The logarithm of {@link softmax}, computed without underflow. */
export const logSoftmax = (x: tf.Tensor, dim = -1): tf.Tensor => alongAxis('logSoftmax', x, dim, tf.logSoftmax);
