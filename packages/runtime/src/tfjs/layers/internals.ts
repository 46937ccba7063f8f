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

/** The only input of a layer, which a model hands over in an array. */
export const firstOf = <T>(inputs: T | T[]): T => (Array.isArray(inputs) ? inputs[0]! : inputs);

/** A view of the layer with some fields changed, on which tfjs's own method does what it otherwise would not. */
export const viewOf = <T extends object>(layer: T, fields: Record<string, unknown>): T =>
  Object.create(layer, Object.getOwnPropertyDescriptors(fields)) as T;

const BUILT_IN = new Set<unknown>(
  Object.values(tf.serialization.SerializationMap.getMap().classNameMap).map(([type]) => type),
);

/** Whether a user has registered a class of this name. */
export function isCustomClass(name: string): boolean {
  const type = tf.serialization.SerializationMap.getMap().classNameMap[name]?.[0];
  return type !== undefined && !BUILT_IN.has(type);
}

export const isBuiltIn = (layer: Layer): boolean => BUILT_IN.has(layer.constructor);

/** A test for instances of the built-in classes of these names. */
export function isOneOf(...names: string[]): (layer: Layer) => boolean {
  const types = names.map((name) => layerClass(name));
  return (layer) => types.some((type) => layer instanceof type);
}
