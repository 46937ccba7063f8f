// A dense layer as one kernel each way, where Fulgur's own ops are loaded.
import * as tf from '@tensorflow/tfjs';
import { defineKernel } from '../engine/define-kernel.js';
import { evaluate, expressions } from '../own/elementwise.js';
import { runOwn } from '../own/ops.js';
import { product } from '../own/product.js';
import { defineFused } from './define-fused.js';

interface Inputs {
  /** [..., features] */
  x: tf.Tensor;
  /** [features, units] */
  kernel: tf.Tensor;
  /** [units] */
  bias?: tf.Tensor;
}

export const fusedDense = defineFused<Inputs, { relu: boolean }>('FulgurDense', {
  inputs: ['x', 'kernel', 'bias'],
  differentiable: ['x', 'kernel', 'bias'],
  formula: ({ x, kernel, bias }, { relu }) => {
    const weighted = tf.matMul(x, kernel);
    const sum = bias ? tf.add(weighted, bias) : weighted;
    return [relu ? tf.relu(sum) : sum];
  },
  forward: (ops, { x, kernel, bias }, { relu }) => [product(ops, x, kernel, { bias, relu })],
  saves: [0],
  backward: (ops, { x, kernel, bias, dy }, [y], { relu }) => {
    const [dBias, gated] = bias ? runOwn(ops, 'BiasGrad', [dy, relu ? y : undefined], [], relu ? 2 : 1) : [];
    const dz = gated ?? (relu ? evaluate(ops, [expressions.whereActive(dy, y!)])[0]! : dy);
    return {
      x: () => product(ops, dz, kernel, { transposeB: true }),
      kernel: () => product(ops, x, dz, { transposeA: true }),
      bias: () => dBias!,
    };
  },
});

/** Gives the gradient of the bias, and that before the ReLU whose result is `y`. It has no gradient itself. */
export const biasReluGrad = defineKernel<Record<'dy' | 'y', tf.Tensor>, object, tf.Tensor[]>('FulgurBiasReluGrad', {
  native: (ops, { dy, y }) => runOwn(ops, 'BiasGrad', [dy, y], [], 2).map((handle) => ops.toTensor(handle)),
});
