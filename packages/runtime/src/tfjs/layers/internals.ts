// The private parts of tfjs-layers that Fulgur relies on.
import * as tf from '@tensorflow/tfjs';

export type Layer = tf.layers.Layer;
export type Kwargs = Record<string | symbol, unknown>;
export type Tensors = tf.Tensor | tf.Tensor[];

/** What tfjs-layers wraps around each variable. */
export interface LayerWeight {
  readonly val: tf.Variable;
  read(): tf.Tensor;
  readonly originalName: string;
  readonly constraint: { apply(weight: tf.Tensor): tf.Tensor } | null;
}

interface LayerInternals {
  _trainableWeights: LayerWeight[];
  _nonTrainableWeights: LayerWeight[];
  _losses: (() => tf.Scalar)[];
  initialWeights: tf.Tensor[] | null;
}

export const internalsOf = (layer: Layer): LayerInternals => layer as unknown as LayerInternals;

/** Whether it is a tfjs layer or model. */
export const isLayer = (value: unknown): value is Layer => value instanceof tf.layers.Layer;

export const isModel = (layer: Layer): layer is tf.LayersModel => layer instanceof tf.LayersModel;

/** A built-in layer's class. tfjs exports only the functions that construct them. */
export function layerClass<T extends object = Layer>(name: string): { prototype: T } & (abstract new () => T) {
  return tf.serialization.SerializationMap.getMap().classNameMap[name]![0] as never;
}
