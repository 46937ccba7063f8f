// tfjs's dense layer wraps its product in reshapes that change nothing: on a small model, most of the step's ops.
import type * as tf from '@tensorflow/tfjs';
import { isTensor } from '../engine/containers.js';
import { dispatchState } from '../engine/dispatch-state.js';
import { scoped } from '../engine/ownership.js';
import { fusedDense } from '../kernels/dense.js';
import { suitOwnOps } from '../own/ops.js';
import { callKernel } from '../repairs/rewrite.js';
import { reshapeTo } from '../repairs/shapes.js';
import { layerClass, wrapMethod, type Kwargs, type Layer, type LayerWeight, type Tensors } from './internals.js';

interface Dense {
  kernel: LayerWeight;
  bias: LayerWeight | null;
  activation: { apply(x: tf.Tensor): tf.Tensor };
  call: Layer['call'];
  invokeCallHook(inputs: Tensors, kwargs: Kwargs): void;
}

const PLAIN = { transposeA: false, transposeB: false };

function affine(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | undefined): tf.Tensor {
  const [features, units] = kernel.shape as [number, number];
  const rows = x.rank === 2 ? x : reshapeTo(x, [x.size / features, features]);
  const product = callKernel('BatchMatMul', { a: rows, b: kernel }, PLAIN);
  const sum = bias ? callKernel('Add', { a: product, b: bias }) : product;
  return x.rank === 2 ? sum : reshapeTo(sum, [...x.shape.slice(0, -1), units]);
}

const Relu = layerClass<Dense['activation']>('relu');

function callDense({ activation }: Dense, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | undefined): tf.Tensor {
  // Autocast has to see the product apart from the bias.
  if (dispatchState.interceptor || !suitOwnOps(x, kernel, bias)) return activation.apply(affine(x, kernel, bias));
  const relu = activation.constructor === Relu;
  const [y] = fusedDense({ x, kernel, bias }, { relu });
  return relu ? y : activation.apply(y);
}

export function installDense(): void {
  wrapMethod(
    layerClass<Dense>('Dense').prototype,
    'call',
    (stock) =>
      function (this: Dense, inputs, kwargs) {
        const x = Array.isArray(inputs) && inputs.length === 1 ? inputs[0] : inputs;
        const kernel = this.kernel.read();
        // tfjs casts other types and explains other shapes.
        if (!isTensor(x) || x.dtype !== 'float32' || x.rank < 2 || x.shape.at(-1) !== kernel.shape[0]) {
          return stock.call(this, inputs, kwargs);
        }
        this.invokeCallHook(inputs, kwargs);
        return scoped(() => callDense(this, x, kernel, this.bias?.read()));
      },
  );
}
