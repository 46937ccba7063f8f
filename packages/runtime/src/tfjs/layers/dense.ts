// tfjs's dense layer wraps its product in reshapes that change nothing: on a small model, most of the step's ops.
import type * as tf from '@tensorflow/tfjs';
import { isTensor } from '../../engine/containers.js';

import { scoped } from '../../engine/ownership.js';
import { fusedDense } from '../../ops/matmul.js';

import { layerClass, type Kwargs, type Layer, type LayerWeight, type Tensors } from './internals.js';
import { patch } from '../patch.js';

interface Dense {
  kernel: LayerWeight;
  bias: LayerWeight | null;
  activation: { apply(x: tf.Tensor): tf.Tensor };
  call: Layer['call'];
  invokeCallHook(inputs: Tensors, kwargs: Kwargs): void;
}

const Relu = layerClass<Dense['activation']>('relu');

function callDense({ activation }: Dense, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | undefined): tf.Tensor {
  const relu = activation.constructor === Relu;
  const [y] = fusedDense({ x, kernel, bias }, { relu });
  return relu ? y : activation.apply(y);
}

export function patchDense(): void {
  patch(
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
