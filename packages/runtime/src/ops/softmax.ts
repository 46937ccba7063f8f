// Softmax and its logarithm, along any axis.
import * as tf from '@tensorflow/tfjs';
import { range } from '../base/shapes.js';
import { callKernel } from '../engine/dispatch.js';
import type { Replacement } from '../engine/stock-ops.js';
import { defineOp, gradientFrom } from './support/define.js';
import { asTensor, axisOf, castTo, permute } from './support/shapes.js';

/** The kernels work on the last axis, so the chosen one trades places with it. */
function alongAxis(kernel: string, values: tf.Tensor | tf.TensorLike, axis?: number): tf.Tensor {
  const x = castTo(asTensor(values), 'float32');
  const [chosen, last] = [axisOf(axis ?? -1, x.shape), x.rank - 1];
  const swap = range(x.rank).map((at) => (at === chosen ? last : at === last ? chosen : at));
  return permute(callKernel(kernel, { logits: permute(x, swap) }, { dim: last }), swap);
}

export const softmax: Replacement<'softmax'> = (logits, axis) => alongAxis('Softmax', logits, axis);
export const logSoftmax: Replacement<'logSoftmax'> = (logits, axis) => alongAxis('LogSoftmax', logits, axis);

defineOp<{ logits: tf.Tensor }>('Softmax', {
  routes: {
    own: { supports: ({ logits }) => logits.rank > 0, run: (ops, { logits }) => ops.kernel('Softmax', [logits])[0] },
    tensorflow: { run: (ops, { logits }) => ops.run('Softmax', [logits]) },
  },
  gradient: gradientFrom(['out'], (dy, [y]) => ({ logits: () => dy.sub(dy.mul(y).sum(-1, true)).mul(y) })),
});

defineOp<{ logits: tf.Tensor }>('LogSoftmax', {
  formula: ({ logits }) => {
    const shifted = logits.sub(logits.max(-1, true));
    return shifted.sub(shifted.exp().sum(-1, true).log());
  },
  routes: { tensorflow: { run: (ops, { logits }) => ops.run('LogSoftmax', [logits]) } },
  gradient: gradientFrom(['out'], (dy, [y]) => ({ logits: () => dy.sub(y.exp().mul(dy.sum(-1, true))) })),
});
