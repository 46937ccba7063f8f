// The options of convolution layers that tfjs accepts and then ignores, or cannot run.
import * as tf from '@tensorflow/tfjs';
import { FulgurError } from '../../base/errors.js';
import { range } from '../../base/shapes.js';
import { scoped } from '../../engine/ownership.js';
import { firstOf, layerClass, viewOf, type Tensors } from './internals.js';
import { forwarders } from '../forwarders.js';
import { patch } from '../patch.js';

type Weight = Pick<tf.LayerVariable, 'read'>;

/** The protected parts of tfjs's convolution layers. */
interface Conv {
  name: string;
  filters: number;
  groups?: number;
  padding: string;
  dataFormat: string;
  kernelSize: number[];
  strides: number[];
  dilationRate: number[];
  kernel: Weight;
  depthwiseKernel: Weight;
  bias: Weight | null;
  activation: { apply(x: tf.Tensor): tf.Tensor };
  inputSpec: tf.InputSpec[];
  build: (this: Conv, inputShape: tf.Shape) => void;
  call: (this: Conv, inputs: Tensors, kwargs: object) => tf.Tensor;
  computeOutputShape: (this: Conv, inputShape: tf.Shape) => tf.Shape;
}

/** Convolves a channels-last input, without bias or activation. `stock` is tfjs's way to do that. */
type Convolve = (layer: Conv, x: tf.Tensor, stock: (x: tf.Tensor, fields?: object) => tf.Tensor) => tf.Tensor;

const BARE = {
  dataFormat: 'channelsLast',
  useBias: false,
  bias: null,
  activation: new (layerClass('linear') as never as new () => object)(),
};

const isFirst = (layer: Conv): boolean => layer.dataFormat === 'channelsFirst';
const isDilated = (layer: Conv): boolean => layer.dilationRate.some((rate) => rate > 1);
const spanOf = (layer: Conv): number[] =>
  layer.kernelSize.map((size, axis) => (size - 1) * layer.dilationRate[axis]! + 1);

export const toChannelsLast = (x: tf.Tensor): tf.Tensor => x.transpose([0, ...range(x.rank).slice(2), 1]);
export const toChannelsFirst = (x: tf.Tensor): tf.Tensor => x.transpose([0, x.rank - 1, ...range(x.rank).slice(1, -1)]);

const grouped: Convolve = (layer, x, stock) => {
  const { groups = 1, padding, strides, dilationRate } = layer;
  const convolve = (part: tf.Tensor, kernel: tf.Tensor) =>
    padding === 'causal' && x.rank === 3
      ? forwarders.conv1d(
          part as tf.Tensor3D,
          kernel as tf.Tensor3D,
          strides[0]!,
          padding as 'same',
          'NWC',
          dilationRate[0],
        )
      : stock(part, { kernel: { read: () => kernel } });
  if (groups === 1) return convolve(x, layer.kernel.read());
  const kernels = tf.split(layer.kernel.read(), groups, x.rank - 1);
  return tf.concat(
    tf.split(x, groups, x.rank - 1).map((part, group) => convolve(part, kernels[group]!)),
    -1,
  );
};

const depthwise: Convolve = ({ depthwiseKernel, strides, padding, dilationRate }, x) =>
  tf.depthwiseConv2d(
    x as tf.Tensor4D,
    depthwiseKernel.read() as tf.Tensor4D,
    strides as [number, number],
    padding as 'same',
    'NHWC',
    dilationRate as [number, number],
  );

/** tfjs's transposed convolutions have no dilation, so the kernel gets zeros between its taps. */
const transposed: Convolve = (layer, x, stock) => {
  const kernelSize = spanOf(layer);
  const spread = layer.dilationRate.reduce((kernel, rate, axis) => {
    const taps = tf.unstack(kernel, axis);
    const gap = Array<tf.Tensor>(rate - 1).fill(tf.zerosLike(taps[0]!));
    return tf.stack(
      taps.flatMap((tap, index) => (index === 0 ? [tap] : [...gap, tap])),
      axis,
    );
  }, layer.kernel.read());
  return stock(x, { kernelSize, kernel: { read: () => spread } });
};

function repairCall(name: string, isNeeded: (layer: Conv) => boolean, convolve: Convolve): void {
  patch(
    layerClass<Conv>(name).prototype,
    'call',
    (call) =>
      function (inputs, kwargs) {
        if (!isNeeded(this)) return call.call(this, inputs, kwargs);
        return scoped(() => {
          const x = firstOf(inputs);
          const stock = (part: tf.Tensor, fields?: object) =>
            call.call(viewOf(this, { ...BARE, ...fields }), part, kwargs);
          const product = convolve(this, isFirst(this) ? toChannelsLast(x) : x, stock);
          const y = this.bias ? product.add(this.bias.read()) : product;
          return this.activation.apply(isFirst(this) ? toChannelsFirst(y) : y);
        });
      },
  );
}

function repairShape(name: string, fieldsOf: (layer: Conv) => Record<string, unknown>): void {
  patch(
    layerClass<Conv>(name).prototype,
    'computeOutputShape',
    (stock) =>
      function (inputShape) {
        return stock.call(viewOf(this, fieldsOf(this)), inputShape);
      },
  );
}

function buildInGroups(name: string): void {
  patch(
    layerClass<Conv>(name).prototype,
    'build',
    (stock) =>
      function (inputShape) {
        const { groups = 1, filters } = this;
        if (groups === 1) return stock.call(this, inputShape);
        const shape = [...(Array.isArray(inputShape[0]) ? (inputShape[0] as tf.Shape) : inputShape)];
        const axis = isFirst(this) ? 1 : shape.length - 1;
        const channels = shape[axis];
        if (!Number.isInteger(groups) || groups < 1 || !channels || channels % groups || filters % groups) {
          throw new FulgurError(
            'UNSUPPORTED_LAYER_OPTION',
            `${this.name} has groups: ${groups}, which must divide its ${channels} input channels and its ${filters} filters.`,
          );
        }
        shape[axis] = channels / groups;
        stock.call(this, shape);
        this.inputSpec = [{ ndim: shape.length, axes: { [axis]: channels } }];
      },
  );
}

export function patchConvolutions(): void {
  const isGrouped = ({ groups = 1 }: Conv) => groups > 1;
  repairCall('Conv1D', (layer) => isGrouped(layer) || isFirst(layer) || layer.padding === 'causal', grouped);
  repairCall('Conv2D', isGrouped, grouped);
  repairCall('Conv3D', isGrouped, grouped);
  repairCall('DepthwiseConv2D', isDilated, depthwise);
  repairCall('SeparableConv2D', isFirst, (_, x, stock) => stock(x));
  repairCall('Conv2DTranspose', isDilated, transposed);
  repairCall('Conv3DTranspose', isDilated, transposed);
  ['Conv1D', 'Conv2D', 'Conv3D'].forEach(buildInGroups);
  // Causal padding keeps the length, as 'same' does.
  repairShape('Conv1D', ({ padding }) => ({ padding: padding === 'causal' ? 'same' : padding }));
  for (const name of ['DepthwiseConv2D', 'Conv2DTranspose', 'Conv3DTranspose']) {
    repairShape(name, (layer) => ({ kernelSize: spanOf(layer) }));
  }
}
