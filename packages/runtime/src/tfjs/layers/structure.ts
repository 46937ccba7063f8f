// What a layer contains, and when it is built.
import * as tf from '@tensorflow/tfjs';
import { internalsOf, isModel, layerClass, type Layer } from './internals.js';
import { explainingOnceIgnored } from './once-ignored.js';

const BOOKKEEPING = new Set([
  '_addedWeightNames',
  '_losses',
  '_nonTrainableWeights',
  '_trainableWeights',
  '_updates',
  'batchInputShape',
  'inboundNodes',
  'initialWeights',
  'inputSpec',
  'outboundNodes',
]);

const Bidirectional = layerClass('Bidirectional');

/** Where to look for sublayers: a model's layers by position, or any other layer's fields, such as an RNN's cell. */
export function layerFields(layer: Layer): [name: string, value: unknown][] {
  if (isModel(layer)) return layer.layers.map((child, position) => [String(position), child]);
  const fields: [string, unknown][] = [];
  for (const name of Object.keys(layer)) {
    const value: unknown = Reflect.get(layer, name);
    if (typeof value !== 'object' || value === null || BOOKKEEPING.has(name)) continue;
    // Bidirectional runs two copies of the layer that it was given, and never that layer.
    if (name !== 'layer' || !(layer instanceof Bidirectional)) fields.push([name, value]);
  }
  return fields;
}

/** Whether the layer has made its weights. A Sequential calls itself unbuilt until it runs, but its layers are built. */
export const isBuilt = (layer: Layer): boolean => layer.built || isModel(layer);

/** Builds a layer that was told its input shape, as adding it to a model would. */
export function buildIfShapeKnown(layer: Layer): void {
  if (isBuilt(layer) || !layer.batchInputShape) return;
  layer.apply(tf.input({ batchShape: layer.batchInputShape, dtype: layer.dtype }));
}

/** Has `setWeights` give the layer its values as soon as it is built. A later call replaces an earlier one. */
export function setWeightsWhenBuilt(layer: Layer, setWeights: () => void): void {
  const prototype = Object.getPrototypeOf(layer) as Layer;
  internalsOf(layer).initialWeights = null;
  layer.build = (inputShape) => {
    prototype.build.call(layer, inputShape);
    Reflect.deleteProperty(layer, 'build');
    layer.built = true;
    explainingOnceIgnored(() => [['', layer], ...layerFields(layer)], setWeights);
  };
}
