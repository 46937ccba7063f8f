// Saves a record of modules, optimizers, schedulers and plain values, and loads it back in place.
import { findMethod, restoreStates, statesOf, type Checkpoint, type Strategy, type Subscriber } from '@fulgur/core';
import {
  fromHost,
  layerNamesOf,
  Module,
  noteLayerNames,
  Optimizer,
  toHost,
  usesOnceIgnored,
  warnOfOldWeights,
  type StateDict,
} from '@fulgur/nn';
import {
  checkOptions,
  checkValue,
  FulgurError,
  isPlainObject,
  isTensor,
  isVariable,
  keepAll,
  rules,
  TensorOwner,
} from '@fulgur/runtime';

/** The options of Fabric's `save`. */
export interface FabricSaveOptions {
  /** By key of the state: which entries of that object's state dict to save. */
  filter?: Record<string, (name: string, value: unknown) => boolean>;
}

type State = Record<string, unknown>;

/** Holds the state of the plugins, such as the loss scale. It goes with the optimizers. */
const PLUGINS = 'fulgurPlugins';
/** Holds the names that the user gave to layers, by their module's key. */
const LAYER_NAMES = 'fulgurLayerNames';
/** Present if a layer has an option that the first release ignored. It tells this file from one of that release. */
const OPTIONS_TOOK_EFFECT = 'fulgurOptionsTookEffect';
const isUsers = (key: string): boolean => ![PLUGINS, LAYER_NAMES, OPTIONS_TOOK_EFFECT].includes(key);
const RECORD = rules.custom('a record such as { model, optimizer, step }', isPlainObject);

const pluginsOf = (strategy: Strategy): Subscriber[] => [strategy.accelerator, strategy, strategy.precision];
const hasOptimizer = (state: State): boolean => Object.values(state).some((value) => value instanceof Optimizer);

const methodOf = (value: unknown, name: string): ReturnType<typeof findMethod> =>
  typeof value === 'object' && value !== null ? findMethod(value, name) : undefined;

function checkpointOf(strategy: Strategy, state: State, filter: FabricSaveOptions['filter'] = {}): Checkpoint {
  const entries = Object.entries(state).map(([key, value]): [string, unknown] => {
    const saved = methodOf(value, 'stateDict')?.() ?? value;
    const keeps = Object.hasOwn(filter, key) ? filter[key] : undefined;
    if (!keeps || !isPlainObject(saved)) return [key, saved];
    return [key, Object.fromEntries(Object.entries(saved).filter(([name, item]) => keeps(name, item)))];
  });
  if (hasOptimizer(state)) entries.push([PLUGINS, statesOf(pluginsOf(strategy))]);
  const names = Object.entries(state)
    .map(([key, value]) => [key, value instanceof Module && layerNamesOf(value)] as const)
    .filter(([, named]) => named);
  if (names.length > 0) entries.push([LAYER_NAMES, Object.fromEntries(names)]);
  if (Object.values(state).some((value) => value instanceof Module && usesOnceIgnored(value)))
    entries.push([OPTIONS_TOOK_EFFECT, true]);
  return Object.fromEntries(entries);
}

export async function save(strategy: Strategy, path: string, state: State, options: FabricSaveOptions): Promise<void> {
  checkValue('save', 'the path', path, rules.string);
  checkValue('save', 'the state', state, RECORD);
  checkOptions('save', options, { filter: rules.object });
  const filterRules = Object.fromEntries(Object.keys(state).map((key) => [key, rules.function]));
  checkOptions("save's filter", options.filter ?? {}, filterRules);
  const owner = new TensorOwner();
  try {
    await owner.run(async () => {
      const checkpoint = checkpointOf(strategy, state, options.filter);
      if (strategy.isGlobalZero) await strategy.checkpointIO.saveCheckpoint(checkpoint, path);
      // The other ranks may go on to read the file.
      if (strategy.worldSize > 1) await strategy.checkpointIO.teardown();
    });
  } finally {
    owner.release();
  }
}

function checkComplete(checkpoint: Checkpoint, path: string, state: State): void {
  const missing = Object.keys(state).filter((key) => !Object.hasOwn(checkpoint, key));
  if (missing.length === 0) return;
  const present = Object.keys(checkpoint).filter(isUsers);
  throw new FulgurError(
    'CHECKPOINT_INCOMPLETE',
    `${path} has no ${missing.join(', ')}. Its keys are: ${present.join(', ')}. To load what it has, pass { strict: false }.`,
  );
}

/** Returns the entries that are plain values, which replace those in `state`. */
async function restoreObjects(checkpoint: Checkpoint, state: State, strict: boolean): Promise<State> {
  const plain: [string, unknown][] = [];
  for (const [key, target] of Object.entries(state)) {
    if (!Object.hasOwn(checkpoint, key)) continue;
    const saved = checkpoint[key];
    noteLayerNames(saved, (checkpoint[LAYER_NAMES] as State | undefined)?.[key]);
    if (target instanceof Module && !checkpoint[OPTIONS_TOOK_EFFECT]) warnOfOldWeights(target);
    const loadInto = methodOf(target, 'loadStateDict');
    if (target instanceof Module) target.loadStateDict(saved as StateDict, { strict });
    else if (loadInto) await loadInto(saved);
    else if (isVariable(target) && isTensor(saved)) target.assign(saved);
    else plain.push([key, saved]);
  }
  return Object.fromEntries(plain);
}

/** A copy whose entries become tensors when first read, so that nobody has to dispose of what they never looked at. */
function onDemand(entries: [string, unknown][]): State {
  const record: State = {};
  for (const [key, stored] of toHost(entries)) {
    const settle = (value: unknown): unknown => {
      Object.defineProperty(record, key, { value, writable: true });
      return value;
    };
    const get = (): unknown => settle(keepAll(fromHost(stored)));
    Object.defineProperty(record, key, { get, set: settle, enumerable: true, configurable: true });
  }
  return record;
}

export async function load(
  strategy: Strategy,
  path: string,
  state: State,
  options: { strict?: boolean },
): Promise<State> {
  checkValue('load', 'the path', path, rules.string);
  checkValue('load', 'the state', state, RECORD);
  checkOptions('load', options, { strict: rules.boolean });
  const { strict = true } = options;
  const owner = new TensorOwner();
  try {
    return await owner.run(async () => {
      const checkpoint = await strategy.checkpointIO.loadCheckpoint(path);
      if (strict) checkComplete(checkpoint, path, state);
      const plain = await restoreObjects(checkpoint, state, strict);
      const plugins = checkpoint[PLUGINS];
      if (hasOptimizer(state) && isPlainObject(plugins))
        restoreStates(pluginsOf(strategy), plugins as Record<string, object>);
      Object.assign(state, keepAll(plain));
      return onDemand(Object.entries(checkpoint).filter(([key]) => isUsers(key) && !Object.hasOwn(state, key)));
    });
  } finally {
    owner.release();
  }
}
