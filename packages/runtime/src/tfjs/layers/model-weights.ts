// The weights in a model's file: those that custom layers hold in their fields, and those under Keras's names.
import * as tf from '@tensorflow/tfjs';
import { warnOnce } from '../../base/errors.js';
import { isPlainObject } from '../../engine/containers.js';
import { hold } from '../../engine/ownership.js';
import { isBuiltIn, isLayer, type Layer } from './internals.js';
import { isBuilt, layerFields, setWeightsWhenBuilt } from './structure.js';
import { isVariable, ownVariables } from './variables.js';
import { patch } from '../patch.js';

/** Starts the name of a weight that is saved under the path to it. A sublayer's own name differs from run to run. */
const BY_PATH = 'fields/';

/** Each layer and variable within the model, once, by the first path to it. */
export function partsOf(model: Layer): [path: string, part: Layer | tf.Variable][] {
  const parts: [string, Layer | tf.Variable][] = [];
  const seen = new Set<unknown>();
  const visit = (path: string, value: unknown): void => {
    if (typeof value !== 'object' || value === null || seen.has(value)) return;
    seen.add(value);
    if (isLayer(value) || isVariable(value)) parts.push([path, value]);
    for (const [key, item] of entriesOf(value)) visit(path ? `${path}.${String(key)}` : String(key), item);
  };
  visit('', model);
  return parts;
}

function entriesOf(value: object): Iterable<[unknown, unknown]> {
  if (isLayer(value)) return [...ownVariables(value), ...layerFields(value)];
  if (value instanceof Map) return value.entries();
  if (Array.isArray(value) || value instanceof Set) return [...(value as Iterable<unknown>)].entries();
  return isPlainObject(value) ? Object.entries(value) : [];
}

/** The variables that `model.weights` leaves out. */
export function heldWeightsOf(model: Layer, trainableOnly = false): { name: string; tensor: tf.Variable }[] {
  const listed = new Set(model.weights.map((weight) => weight.read()));
  return partsOf(model).flatMap(([path, part]) =>
    isVariable(part) && !listed.has(part) && (part.trainable || !trainableOnly)
      ? [{ name: BY_PATH + path, tensor: part }]
      : [],
  );
}

/** Sets what it can of `values`, and takes that out. A sublayer that is built at its first call gets its share then. */
function setHeldWeights(model: Layer, values: Map<string, tf.Tensor>, prefix = BY_PATH): void {
  for (const [path, part] of partsOf(model)) {
    const name = prefix + path;
    if (isVariable(part)) {
      if (values.has(name)) part.assign(values.get(name)!);
      values.delete(name);
    } else if (!isBuilt(part)) {
      const later = new Map(
        [...values].filter(([key]) => key.startsWith(`${name}.`)).map(([key, value]) => [key, hold(value)]),
      );
      if (later.size === 0) continue;
      for (const key of later.keys()) values.delete(key);
      setWeightsWhenBuilt(part, () => {
        const held = [...later.values()];
        setHeldWeights(part, later, `${name}.`);
        tf.dispose(held);
      });
    }
  }
}

/** Whether `name` is a weight's name here with more scopes, as Keras's has for models, cells and wrapped layers. */
function isKerasNameOf(own: string[], name: string[]): boolean {
  if (own.at(-1) !== name.at(-1) && own.at(-1) !== `depthwise_${name.at(-1)}`) return false;
  let matched = 0;
  for (const scope of name.slice(0, -1)) if (matched < own.length - 1 && scope === own[matched]) matched++;
  return matched === own.length - 1;
}

function underOwnNames(model: Layer, weights: [string, tf.Tensor][]): tf.NamedTensorMap {
  const given = new Set(weights.map(([name]) => name));
  const own = new Set(model.weights.map(({ originalName }) => originalName));
  // Stacked cells are told apart by their order alone.
  const open = [...own]
    .filter((name) => !given.has(name))
    .map((name) => ({ name, path: name.split('/').filter((scope) => !/^RNNCell_\d+$/.test(scope)) }));
  return Object.fromEntries(
    weights.map(([name, value]) => {
      const path = name.split('/');
      const index = own.has(name) ? -1 : open.findIndex((weight) => isKerasNameOf(weight.path, path));
      return [index < 0 ? name : open.splice(index, 1)[0]!.name, value];
    }),
  );
}

export function patchModelWeights(): void {
  const model = tf.LayersModel.prototype;
  type Naming = { getNamedWeights: (this: Layer, config?: tf.io.SaveConfig) => object[] };
  patch(
    model as unknown as Naming,
    'getNamedWeights',
    (stock) =>
      function (config) {
        return [...stock.call(this, config), ...heldWeightsOf(this, config?.trainableOnly)];
      },
  );
  patch(
    model,
    'loadWeights',
    (stock) =>
      function (this: tf.LayersModel, weights, strict = true) {
        const entries = Object.entries(weights);
        const held = new Map(entries.filter(([name]) => name.startsWith(BY_PATH) && name.includes('.')));
        const listed = entries.filter(([name]) => !held.has(name));
        const hasCustom = partsOf(this).some(([, part]) => isLayer(part) && !isBuiltIn(part));
        const missing = strict && hasCustom ? heldWeightsOf(this).filter(({ name }) => !held.has(name)) : [];
        setHeldWeights(this, held);
        stock.call(this, underOwnNames(this, listed), strict);
        // A layer may make a field only when it runs, or take it from its constructor, and the model works all the same.
        if (strict && held.size > 0) {
          const unplaced = [...held.keys()].map((name) => name.slice(BY_PATH.length)).join(', ');
          warnOnce(
            'WEIGHTS_NOT_LOADED',
            `The custom layers of ${this.name} have no place yet for these weights in its file: ${unplaced}. Make them in the layer's constructor or in build().`,
          );
        }
        if (missing.length === 0) return;
        const names = missing.map(({ name }) => name.slice(BY_PATH.length)).join(', ');
        warnOnce(
          'WEIGHTS_NOT_IN_FILE',
          `The file of ${this.name} lacks weights that its custom layers hold, which keep their first values: ${names}.`,
        );
      },
  );
}
