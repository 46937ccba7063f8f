// A mask travels on the tensor that it describes, as in Keras, so it goes where that tensor goes and nowhere else.
import * as tf from '@tensorflow/tfjs';
import { sameShape } from '../../base/shapes.js';
import { isTensor } from '../../engine/containers.js';
import { hold, scoped } from '../../engine/ownership.js';
import { firstOf, isModel, layerClass, type Kwargs, type Layer, type Tensors } from './internals.js';
import { replaceMembers } from '../patch.js';

export type Mask = tf.Tensor | null | undefined;

/** tfjs frees a tensor's `kerasMask` with it. */
export function setMask(x: tf.Tensor, mask: Mask): tf.Tensor {
  const before = x.kerasMask;
  x.kerasMask = mask ? hold(mask) : undefined;
  before?.dispose();
  return x;
}

/** The mask with axes of size 1 at its end, up to `rank`. */
export const widen = (mask: tf.Tensor, rank: number): tf.Tensor =>
  mask.reshape([...mask.shape, ...Array<number>(Math.max(rank - mask.rank, 0)).fill(1)]);

const handsMaskOn = (layer: Layer): boolean => layer.computeMask === tf.layers.Layer.prototype.computeMask;

function maskOutputs(layer: Layer, inputs: Tensors, result: Tensors, mask: Mask): void {
  const outputs = Array.isArray(result) ? result : [result];
  if (handsMaskOn(layer)) {
    if (!isTensor(mask)) return;
    for (const y of outputs) if (!y.kerasMask && sameShape(mask.shape, y.shape.slice(0, mask.rank))) setMask(y, mask);
    return;
  }
  const masks = Array.isArray(inputs) ? inputs.map((x, index) => (index === 0 ? mask : x.kerasMask)) : mask;
  scoped(() => {
    const made: Mask | Mask[] = layer.computeMask(inputs, masks as Tensors);
    const each = Array.isArray(made) && made.length === outputs.length;
    outputs.forEach((y, index) => setMask(y, each ? made[index] : firstOf(made)));
  });
}

/** Gives the layer its first input's mask, unless the caller names another, and gives its outputs theirs. */
export function applyWithMasks(layer: Layer, apply: Layer['apply'], inputs: Tensors, kwargs?: Kwargs): Tensors {
  // A model's own layers see to it.
  if (isModel(layer)) return apply.call(layer, inputs, kwargs) as Tensors;
  const mask = (kwargs?.mask ?? firstOf(inputs).kerasMask) as Mask;
  const result = apply.call(layer, inputs, mask ? { ...kwargs, mask } : kwargs) as Tensors;
  if (layer.supportsMasking) maskOutputs(layer, inputs, result, mask);
  return result;
}

/** A step counts if it does in every input that has a mask. */
function mergeMasks(_inputs: Tensors, masks?: Mask | Mask[]): Mask {
  const given = [masks].flat().filter(isTensor);
  const rank = Math.max(...given.map((mask) => mask.rank));
  return given.length > 0 ? given.map((mask) => widen(mask.toBool(), rank)).reduce((a, b) => a.logicalAnd(b)) : null;
}

function concatenateMasks(this: { axis: number }, inputs: tf.Tensor[], masks?: Mask[]): Mask {
  const some = masks?.find(isTensor);
  if (!masks || !some) return null;
  const axis = this.axis < 0 ? this.axis + inputs[0]!.rank : this.axis;
  if (axis >= some.rank) return mergeMasks(inputs, masks);
  const whole = inputs.map((x, index) => masks[index]?.toBool() ?? tf.ones(x.shape.slice(0, some.rank), 'bool'));
  return tf.concat(whole, axis);
}

export function patchMasks(): void {
  const prototypeOf = (name: string) => layerClass<{ computeMask: unknown }>(name).prototype;
  // tfjs's attempt at the same knows no incoming mask.
  replaceMembers(tf.layers.Layer.prototype as object, { setMaskMetadata() {} });
  replaceMembers(Object.getPrototypeOf(prototypeOf('Add')) as object, { computeMask: mergeMasks });
  replaceMembers(prototypeOf('Concatenate'), { computeMask: concatenateMasks });
}
