import { types } from 'node:util';
import { checkValue, isPlainObject, rules, warnOnce } from '@fulgur/runtime';

/** The options of `saveHyperparameters`. */
export interface HyperparameterOptions {
  /** Options to leave out. Pass them to `loadFromCheckpoint` yourself. */
  ignore?: string | readonly string[];
  /** Whether loggers get them too. Default true. */
  logger?: boolean;
}

// With `unknown`, every read would need a cast, and a subclass could not declare them as an interface.
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Hyperparameters = Readonly<Record<string, any>>;

export function isPlainData(value: unknown, ancestors: readonly unknown[] = []): boolean {
  if (typeof value !== 'object' || value === null) return typeof value !== 'function' && typeof value !== 'symbol';
  if (ancestors.includes(value)) return false;
  const inside = [...ancestors, value];
  const isPlain = (item: unknown): boolean => isPlainData(item, inside);
  if (Array.isArray(value)) return value.every(isPlain);
  if (isPlainObject(value)) return Object.values(value).every(isPlain);
  if (value instanceof Map || value instanceof Set) return [...value].every(isPlain);
  return value instanceof Date || types.isTypedArray(value);
}

interface Owner {
  hparams: Hyperparameters;
}

/** By owner, the options that `saveHyperparameters` found unfit for a checkpoint. */
const unsaved = new WeakMap<Owner, Set<string>>();

/** Adds the options to `owner.hparams`: a copy of those that are plain data, and the others as they are. */
export function addHyperparameters(owner: Owner, options: object, ignore: HyperparameterOptions['ignore'] = []): void {
  checkValue('saveHyperparameters', "the constructor's options", options, rules.object);
  const ignored = [ignore].flat();
  const added = Object.entries(options)
    .filter(([name]) => !ignored.includes(name))
    .map(([name, value]): [string, unknown] => {
      if (isPlainData(value)) return [name, structuredClone(value)];
      unsaved.set(owner, new Set(unsaved.get(owner)).add(name));
      warnOnce(
        'HYPERPARAMETER_NOT_SAVED',
        `${owner.constructor.name}'s option '${name}' is not plain data, so checkpoints leave it out. Pass it to ` +
          `loadFromCheckpoint yourself. If hparams need not hold it, add { ignore: '${name}' } to saveHyperparameters.`,
      );
      return [name, value];
    });
  owner.hparams = { ...owner.hparams, ...Object.fromEntries(added) };
  // The search for parameters and metrics must not find a module here, and give its weights other keys.
  if (unsaved.has(owner) && Object.hasOwn(owner, 'hparams'))
    Object.defineProperty(owner, 'hparams', { enumerable: false });
}

/** What checkpoints and loggers get of `owner.hparams`. */
export function savedHyperparameters(owner: Owner): Record<string, unknown> {
  const names = unsaved.get(owner);
  return Object.fromEntries(
    Object.entries(owner.hparams).filter(([name, value]) => !names?.has(name) || isPlainData(value)),
  );
}
