// `tf.layers.conv1d({ padding: 'causal' })`, which tfjs accepts and then cannot run.
import * as tf from '@tensorflow/tfjs';
import { layerClass } from './internals.js';
import { forwarders } from '../forwarders.js';
import { patch } from '../patch.js';

/** The protected parts of tfjs's Conv1D. */
interface Conv1DLayer {
  padding: string;
  dataFormat: string;
  strides: number[];
  dilationRate: number[];
  kernel: tf.LayerVariable;
  bias: tf.LayerVariable | null;
  activation: { apply(x: tf.Tensor): tf.Tensor };
  call: (this: Conv1DLayer, inputs: tf.Tensor | tf.Tensor[], kwargs: object) => tf.Tensor;
  computeOutputShape: (this: Conv1DLayer, inputShape: tf.Shape) => tf.Shape;
}

function convolveCausally(layer: Conv1DLayer, input: tf.Tensor): tf.Tensor {
  const reorder = (x: tf.Tensor): tf.Tensor => (layer.dataFormat === 'channelsFirst' ? x.transpose([0, 2, 1]) : x);
  const [x, filter] = [reorder(input), layer.kernel.read()] as [tf.Tensor3D, tf.Tensor3D];
  const y = forwarders.conv1d(x, filter, layer.strides[0]!, 'causal' as 'same', 'NWC', layer.dilationRate[0]);
  return reorder(layer.activation.apply(layer.bias ? y.add(layer.bias.read()) : y));
}

export function patchCausalConvolution(): void {
  const { prototype } = layerClass<Conv1DLayer>('Conv1D');

  patch(
    prototype,
    'call',
    (call) =>
      function (inputs, kwargs) {
        if (this.padding !== 'causal') return call.call(this, inputs, kwargs);
        return tf.tidy(() => convolveCausally(this, [inputs].flat()[0]!));
      },
  );
  patch(
    prototype,
    'computeOutputShape',
    (computeOutputShape) =>
      function (inputShape) {
        // Causal padding keeps the length, as 'same' does.
        const layer =
          this.padding === 'causal' ? (Object.create(this, { padding: { value: 'same' } }) as Conv1DLayer) : this;
        return computeOutputShape.call(layer, inputShape);
      },
  );
}
