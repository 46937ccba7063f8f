// Lays one config over another. Options and initArgs merge key by key; lists and records of data are replaced.
import { nearestName } from '@fulgur/runtime';
import { interpolate } from './interpolate.js';
import { LIGHTNING_RUN_OPTIONS, LIGHTNING_TRAINER_OPTIONS } from './lightning.js';
import { RUN_OPTIONS, TRAINER_OPTIONS } from './option-help.js';
import { camelCase, fold, isNull, keyIn, Leaf, mistake, Patch, Spec, type Entries, type Value } from './values.js';

type Merge = (base: Value | undefined, layer: Value, key: string) => Value;

/** The key under which an entry is kept, and how it merges. */
type Place = (name: string, value: Value) => [name: string, merge: Merge];

const entryOf = (entries: Entries, name: string): Value | undefined =>
  [...entries].find(([key]) => fold(key) === fold(name))?.[1];

function mergeEntries(base: Entries | undefined, layer: Entries, key: string, place: Place): Entries {
  const merged = new Map(base);
  const typedAs = new Map<string, string>();
  for (const [typed, value] of layer) {
    const appends = typed.endsWith('+');
    const [name, merge] = place(appends ? typed.slice(0, -1) : typed, value);
    const old = merged.get(name);
    if (appends) {
      const items = [old ?? []].flat().filter((item) => !isNull(item));
      merged.set(name, [...items, ...(merge(undefined, [value].flat(), keyIn(key, name)) as Value[])]);
      continue;
    }
    const earlier = typedAs.get(name);
    if (earlier) throw mistake(keyIn(key, name), value, `It is given twice, as ${earlier} and as ${typed}. Keep one.`);
    typedAs.set(name, typed);
    merged.set(name, merge(old, value, keyIn(key, name)));
  }
  return merged;
}

/** `list.2.name` changes that item, and `list.name` the last one. */
function patchList(base: Value[], patch: Patch, key: string, merge: Merge): Value[] {
  const [name, value] = [...patch][0]!;
  const isIndex = /^\d+$/.test(name);
  const index = isIndex ? Number(name) : base.length - 1;
  if (!base[index]) throw mistake(keyIn(key, name), value, `The list has no such item. Its length is ${base.length}.`);
  return base.with(index, merge(base[index], isIndex ? value : patch, keyIn(key, index)));
}

function mergeInitArgs(base: Entries | undefined, layer: Value, key: string): Entries | undefined {
  if (isNull(layer)) return undefined;
  if (!(layer instanceof Map)) throw mistake(key, layer, 'It must be a record of names and values.');
  const spellings = new Map([...(base?.keys() ?? [])].map((name) => [camelCase(name), name]));
  return mergeEntries(base, layer, key, (name) => {
    if (!spellings.has(camelCase(name))) spellings.set(camelCase(name), name);
    return [spellings.get(camelCase(name))!, mergeData];
  });
}

function mergeSpec(base: Value | undefined, layer: Entries, key: string): Spec {
  let { classPath, initArgs } = base instanceof Spec ? base : new Spec(undefined, undefined);
  const isInFull = entryOf(layer, 'classPath') ?? entryOf(layer, 'initArgs');
  const parts = isInFull ? layer : new Map([['initArgs', layer]]);
  let kwargs: Value | undefined;
  for (const [name, value] of parts) {
    if (fold(name) === 'initargs') initArgs = mergeInitArgs(initArgs, value, keyIn(key, 'initArgs'));
    else if (fold(name) === 'dictkwargs') kwargs = value;
    else if (fold(name) !== 'classpath')
      throw mistake(keyIn(key, name), value, 'Only classPath and initArgs belong here. Arguments go under initArgs.');
    else if (value instanceof Leaf && typeof value.value === 'string') classPath = value.with(value.value.trim());
    else throw mistake(keyIn(key, 'classPath'), value, 'It must be text, such as ./model.ts#Classifier.');
  }
  // LightningCLI's place for arguments that it does not check.
  if (kwargs && !isNull(kwargs)) initArgs = mergeInitArgs(initArgs, kwargs, keyIn(key, 'initArgs'));
  return new Spec(classPath, initArgs);
}

/** For a value whose type only its class knows. Its keys stay as typed. */
const mergeData: Merge = (base, layer, key) => {
  if (Array.isArray(layer)) return layer.map((item, index) => mergeData(undefined, item, keyIn(key, index)));
  if (!(layer instanceof Map)) return layer;
  if (base instanceof Spec || entryOf(layer, 'classPath')) return mergeSpec(base, layer, key);
  if (layer instanceof Patch && Array.isArray(base)) return patchList(base, layer, key, mergeData);
  if (layer instanceof Patch)
    return mergeEntries(base instanceof Map ? base : undefined, layer, key, (name) => [name, mergeData]);
  return new Map([...layer].map(([name, item]) => [name, mergeData(undefined, item, keyIn(key, name))]));
};

/** For a place that holds objects, where text alone may be a class path. */
function objects(isClassPath: (text: string) => boolean): Merge {
  const merge: Merge = (base, layer, key) => {
    if (Array.isArray(layer)) return layer.map((item, index) => merge(undefined, item, keyIn(key, index)));
    if (layer instanceof Patch && Array.isArray(base)) return patchList(base, layer, key, merge);
    if (layer instanceof Map) return mergeSpec(base, layer, key);
    const namesClass = layer instanceof Leaf && typeof layer.value === 'string' && isClassPath(layer.value);
    return namesClass ? mergeSpec(base, new Map([['classPath', layer]]), key) : layer;
  };
  return merge;
}

const byClass = objects(() => true);
const byClassOrName = objects((text) => /^[A-Z]|[./#]/.test(text) && !text.includes('${'));

function options(names: readonly string[], lightnings: object, mergeOf: Partial<Record<string, Merge>>): Merge {
  const accepted = [...names, ...Object.keys(lightnings)];
  return (base, layer, key) => {
    if (isNull(layer)) return base ?? new Map<string, Value>();
    if (!(layer instanceof Map)) throw mistake(key, layer, 'It must be a record of options.');
    return mergeEntries(base as Entries | undefined, layer, key, (typed, value) => {
      const name = accepted.find((each) => fold(each) === fold(typed));
      if (name) return [name, mergeOf[name] ?? mergeData];
      const isTrainers = Object.keys(TRAINER_OPTIONS).find((each) => fold(each) === fold(typed));
      const meant = isTrainers ? `trainer.${isTrainers}` : keyIn(key, nearestName(typed, names)!);
      throw mistake(keyIn(key, typed), value, `There is no such option. Did you mean ${meant}?`);
    });
  };
}

const mergeTrainer = options(Object.keys(TRAINER_OPTIONS), LIGHTNING_TRAINER_OPTIONS, {
  accelerator: byClassOrName,
  strategy: byClassOrName,
  precision: byClassOrName,
  checkpointIO: byClassOrName,
  callbacks: byClassOrName,
  logger: byClassOrName,
  profiler: byClassOrName,
  plugins: byClass,
});

const mergeRoot = options([...Object.keys(RUN_OPTIONS), 'trainer'], LIGHTNING_RUN_OPTIONS, {
  model: byClass,
  data: byClass,
  optimizer: byClass,
  lrScheduler: byClass,
  trainer: mergeTrainer,
});

const mergeAll = (layers: readonly Entries[]): Entries =>
  layers.reduce((base, layer) => mergeRoot(base, layer, '') as Entries, new Map<string, Value>());

/** The result has Fulgur's keys in camelCase, and a `Spec` for each object, also where a `${...}` named its class. */
export const mergeConfigs = (layers: readonly Entries[]): Entries => mergeAll([interpolate(mergeAll(layers))]);
