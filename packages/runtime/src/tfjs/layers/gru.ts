// `resetAfter`, the GRU of current Keras and of PyTorch: the reset gate acts after the recurrent product and its bias.
import * as tf from '@tensorflow/tfjs';
import { scoped } from '../../engine/ownership.js';
import { layerClass, viewOf, type Kwargs, type LayerWeight } from './internals.js';
import { patch } from '../patch.js';

type Activation = { apply(x: tf.Tensor): tf.Tensor };

interface GruCell {
  resetAfter?: boolean;
  units: number;
  useBias: boolean;
  kernel: LayerWeight;
  recurrentKernel: LayerWeight;
  bias: LayerWeight | null;
  biasInitializer: unknown;
  biasRegularizer: unknown;
  biasConstraint: unknown;
  activation: Activation;
  recurrentActivation: Activation;
  dropout: number;
  recurrentDropout: number;
  dropoutMask: tf.Tensor[] | null;
  recurrentDropoutMask: tf.Tensor[] | null;
  addWeight(...args: unknown[]): LayerWeight;
  build: (this: GruCell, shape: tf.Shape) => void;
  call: (this: GruCell, inputs: tf.Tensor[], kwargs: Kwargs) => tf.Tensor[];
}

function step(cell: GruCell, x: tf.Tensor, state: tf.Tensor): tf.Tensor {
  const biases = cell.bias ? tf.unstack(cell.bias.read()) : [];
  const gates = (input: tf.Tensor, masks: tf.Tensor[] | null, kernel: LayerWeight, bias?: tf.Tensor) => {
    const product = tf.matMul(masks ? input.mul(masks[0]!) : input, kernel.read());
    return tf.split(bias ? product.add(bias) : product, 3, 1) as [tf.Tensor, tf.Tensor, tf.Tensor];
  };
  const [xz, xr, xh] = gates(x, cell.dropoutMask, cell.kernel, biases[0]);
  const [hz, hr, hh] = gates(state, cell.recurrentDropoutMask, cell.recurrentKernel, biases[1]);
  const [update, reset] = [cell.recurrentActivation.apply(xz.add(hz)), cell.recurrentActivation.apply(xr.add(hr))];
  const candidate = cell.activation.apply(xh.add(reset.mul(hh)));
  return candidate.add(update.mul(state.sub(candidate)));
}

export function patchResetAfter(): void {
  const { prototype } = layerClass<GruCell>('GRUCell');
  patch(
    prototype,
    'build',
    (stock) =>
      function (shape) {
        if (!this.resetAfter || !this.useBias) return stock.call(this, shape);
        this.useBias = false;
        stock.call(this, shape);
        this.useBias = true;
        const { units, biasInitializer, biasRegularizer, biasConstraint } = this;
        this.bias = this.addWeight(
          'bias',
          [2, 3 * units],
          null,
          biasInitializer,
          biasRegularizer,
          true,
          biasConstraint,
        );
      },
  );
  patch(
    prototype,
    'call',
    (stock) =>
      function (inputs, kwargs) {
        if (!this.resetAfter) return stock.call(this, inputs, kwargs);
        return scoped(() => {
          if ((this.dropout > 0 || this.recurrentDropout > 0) && !this.dropoutMask && !this.recurrentDropoutMask) {
            // tfjs's own step draws the masks.
            const drawing = viewOf(this, { useBias: false });
            stock.call(drawing, inputs, kwargs);
            [this.dropoutMask, this.recurrentDropoutMask] = [drawing.dropoutMask, drawing.recurrentDropoutMask];
          }
          const state = step(this, inputs[0]!, inputs[1]!);
          return [state, state];
        });
      },
  );
}
