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

/** The variables that `model.weights` leaves out, and the loaded values that still wait for theirs. */
export function heldWeightsOf(model: Layer, trainableOnly = false): { name: string; tensor: tf.Tensor }[] {
  const listed = new Set(model.weights.map((weight) => weight.read()));
  const held = partsOf(model).flatMap(([path, part]) =>
    isVariable(part) && !listed.has(part) && (part.trainable || !trainableOnly)
      ? [{ name: BY_PATH + path, tensor: part }]
      : [],
  );
  return [...held, ...[...(waiting.get(model) ?? [])].map(([name, tensor]) => ({ name, tensor }))];
}

type Values = Map<string, tf.Tensor>;

/** By model, the loaded values that have no variable yet. They are saved with it. */
const waiting = new WeakMap<Layer, Values>();

/** Calls `listener` once, when the layer's empty field is given a value. */
function whenFilled(layer: Layer, field: string, listener: () => void): void {
  const empty: unknown = Reflect.get(layer, field);
  const set = (value: unknown): void => {
    if (value == null) return;
    Object.defineProperty(layer, field, { value, writable: true, enumerable: true });
    listener();
  };
  Object.defineProperty(layer, field, { get: () => empty, set, configurable: true });
}

/** Gives the model's waiting values to their variables. The rest wait for a layer to be built, or to fill a field. */
function placeWaiting(model: Layer, strict: boolean): void {
  const values = waiting.get(model)!;
  const drop = (name: string): void => {
    values.get(name)!.dispose();
    values.delete(name);
  };
  const parts = new Map(partsOf(model).map(([path, part]) => [BY_PATH + path, part]));
  const again = () => placeWaiting(model, strict);
  const unplaced: string[] = [];
  for (const [name, value] of values) {
    const steps = name.split('.');
    const depth = steps.findLastIndex((_, index) => parts.has(steps.slice(0, index + 1).join('.')));
    const [part, field] = [parts.get(steps.slice(0, depth + 1).join('.')), steps[depth + 1]];
    if (isLayer(part) && field && !isBuilt(part)) setWeightsWhenBuilt(part, again);
    else if (isLayer(part) && field && Reflect.get(part, field) == null) whenFilled(part, field, again);
    else {
      if (isVariable(part) && !field) part.assign(value);
      else unplaced.push(name.slice(BY_PATH.length));
      drop(name);
    }
  }
  if (!strict || unplaced.length === 0) return;
  warnOnce(
    'WEIGHTS_NOT_LOADED',
    `The custom layers of ${model.name} have no place for these weights in its file: ${unplaced.join(', ')}. Make them in the layer's constructor or in build().`,
  );
}

function setHeldWeights(model: Layer, values: Values, strict: boolean): void {
  tf.dispose([...(waiting.get(model)?.values() ?? [])]);
  waiting.set(model, new Map([...values].map(([name, value]) => [name, hold(value)])));
  placeWaiting(model, strict);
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
        setHeldWeights(this, held, strict);
        stock.call(this, underOwnNames(this, listed), strict);
        if (missing.length === 0) return;
        const names = missing.map(({ name }) => name.slice(BY_PATH.length)).join(', ');
        warnOnce(
          'WEIGHTS_NOT_IN_FILE',
          `The file of ${this.name} lacks weights that its custom layers hold, which keep their first values: ${names}.`,
        );
      },
  );
}
