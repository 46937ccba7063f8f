// Puts the fused kernels behind tfjs's normalization layers and activations.
import * as tf from '@tensorflow/tfjs';
import { FulgurError } from '../../base/errors.js';
import { scoped } from '../../engine/ownership.js';
import { layerClass } from './internals.js';
import { exactGelu, fusedSilu, tanhGelu } from '../../ops/gelu.js';
import { layerNormalize } from '../../ops/layer-norm.js';
import { batchNormInference, batchNormTraining } from '../../ops/batch-norm.js';
import { batchPeers, sharedBatchNorm } from './shared-batch-norm.js';
import { patch, replaceMembers } from '../patch.js';

interface NormLayer<Axis> {
  axis: Axis;
  epsilon: number;
  gamma?: tf.LayerVariable | null;
  beta?: tf.LayerVariable | null;
}

interface BatchNormLayer extends NormLayer<number> {
  momentum: number;
  movingMean: tf.LayerVariable;
  movingVariance: tf.LayerVariable;
}

function floatInput(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
  const x = Array.isArray(inputs) ? inputs[0]! : inputs;
  return x.dtype === 'float32' ? x : tf.cast(x, 'float32');
}

function callBatchNorm(this: BatchNormLayer, inputs: tf.Tensor | tf.Tensor[], kwargs?: { training?: boolean }) {
  return scoped(() => {
    const x = floatInput(inputs);
    const peers = kwargs?.training ? batchPeers() : undefined;
    if (x.size === 0 && !peers) return tf.clone(x);
    const { gamma, beta, movingMean, movingVariance, epsilon, momentum } = this;
    const axis = this.axis < 0 ? this.axis + x.rank : this.axis;
    const moving = { movingMean: movingMean.read(), movingVariance: movingVariance.read() };
    const tensors = { x, scale: gamma?.read(), offset: beta?.read(), ...moving };
    if (!kwargs?.training) return batchNormInference(tensors, { axis, epsilon })[0];
    const attrs = { axis, epsilon, momentum };
    const [y, mean, variance] = peers ? sharedBatchNorm(peers, tensors, attrs) : batchNormTraining(tensors, attrs);
    movingMean.write(mean!);
    movingVariance.write(variance!);
    return y;
  });
}

interface LayerNormLayer extends NormLayer<number[]> {
  name: string;
  builtFor: tf.Shape;
  build: (this: LayerNormLayer, shape: tf.Shape) => void;
}

/** An axis counted from the end fits any rank. One counted from the start means something else at another. */
function normalizedAxes({ name, axis, builtFor, gamma, beta }: LayerNormLayer, x: tf.Tensor): number[] {
  const axes = axis.map((index) => (index < 0 ? index + x.rank : index));
  const sizes = (gamma ?? beta)?.shape;
  const fitsRank = x.rank === builtFor.length || axis.every((index) => index < 0 && index >= -x.rank);
  if (fitsRank && (!sizes || axes.every((index, place) => x.shape[index] === sizes[place]))) return axes;
  throw new FulgurError(
    'SHAPE_MISMATCH',
    `${name} was built to normalize axis ${axis.join(', ')} of ${JSON.stringify(builtFor)}, and got ${JSON.stringify(x.shape)}.`,
  );
}

function callLayerNorm(this: LayerNormLayer, inputs: tf.Tensor | tf.Tensor[]) {
  return scoped(() => {
    const x = floatInput(inputs);
    if (x.size === 0) return tf.clone(x);
    const { gamma, beta, epsilon } = this;
    const axis = normalizedAxes(this, x);
    const normalize = (trailing: tf.Tensor) =>
      layerNormalize({ x: trailing, scale: gamma?.read(), offset: beta?.read() }, { axes: axis.length, epsilon })[0];
    const order = [...[...x.shape.keys()].filter((index) => !axis.includes(index)), ...axis];
    if (order.every((from, to) => from === to)) return normalize(x);
    return tf.transpose(normalize(tf.transpose(x, order)), tf.backend_util.getUndoAxesPermutation(order));
  });
}

export function patchFusedLayers(): void {
  const prototypeOf = (name: string) => layerClass<{ call: unknown; apply: unknown }>(name).prototype;
  replaceMembers(prototypeOf('BatchNormalization'), { call: callBatchNorm });
  replaceMembers(prototypeOf('LayerNormalization'), { call: callLayerNorm });
  // tfjs counts the axes from the start once it has seen a shape.
  patch(
    layerClass<LayerNormLayer>('LayerNormalization').prototype,
    'build',
    (stock) =>
      function (shape) {
        const given = [this.axis].flat();
        this.axis = [...given];
        stock.call(this, shape);
        this.axis = given;
        this.builtFor = shape.flat();
      },
  );
  replaceMembers(prototypeOf('relu6'), { apply: (x: tf.Tensor) => scoped(() => floatInput(x).relu6()) });
  replaceMembers(prototypeOf('swish'), { apply: (x: tf.Tensor) => scoped(() => fusedSilu(floatInput(x))) });
  replaceMembers(prototypeOf('gelu'), { apply: (x: tf.Tensor) => scoped(() => exactGelu(floatInput(x))) });
  replaceMembers(prototypeOf('gelu_new'), { apply: (x: tf.Tensor) => scoped(() => tanhGelu(floatInput(x))) });
}
