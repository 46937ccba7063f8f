// A config as a tree whose leaves remember how and where they were typed.
import { UsageError } from '../failure.js';

export interface Origin {
  /** Such as `run.yaml:12`. */
  readonly label: string;
  /** What a class path is relative to. */
  readonly folder: string;
}

export class Leaf {
  constructor(
    readonly value: unknown,
    /** As typed, without quotes. It tells `1.0` from `1`. */
    readonly text: string,
    readonly origin: Origin,
    /** Whether `!!str` says that it is meant as text, whatever it looks like. */
    readonly isMarkedText = false,
  ) {}

  with(value: unknown): Leaf {
    return new Leaf(value, String(value), this.origin, this.isMarkedText);
  }
}

export type Entries = Map<string, Value>;

/** An object to make. The names in `initArgs` are as typed. */
export class Spec {
  constructor(
    readonly classPath: Leaf | undefined,
    readonly initArgs: Entries | undefined,
  ) {}
}

export type Value = Leaf | Spec | Value[] | Entries;

/** A value as read, before any of it is known to be an object. */
export type Data = Leaf | Data[] | Map<string, Data>;

/** One step of a dotted override. It changes an entry of what is there, where a record would replace it all. */
export class Patch extends Map<string, Value> {
  // Without a member of its own, TypeScript may take every Map for a Patch.
  declare private readonly isPatch: true;
}

export const isNull = (value: Value): boolean => value instanceof Leaf && value.value === null;

/** Fulgur's own keys match whatever their case, underscores and hyphens. */
export const fold = (key: string): string => key.replace(/[_-]/g, '').toLowerCase();

/** `hidden_size` gives `hiddenSize`, and `T_max` gives `tMax`. What is not snake_case or kebab-case stays. */
export function camelCase(key: string): string {
  if (!/^([A-Z]|[a-z][a-z\d]*)([_-][a-z\d]+)+$/.test(key)) return key;
  return key.toLowerCase().replace(/[_-](.)/g, (_, letter: string) => letter.toUpperCase());
}

export const keyIn = (parent: string, name: string | number): string => (parent ? `${parent}.${name}` : `${name}`);

export function originOf(value: Value | undefined): Origin | undefined {
  if (value === undefined || value instanceof Leaf) return value?.origin;
  const parts = value instanceof Spec ? [value.classPath, value.initArgs] : value.values();
  for (const part of parts) {
    const origin = originOf(part);
    if (origin) return origin;
  }
  return undefined;
}

/** Puts the file, the line and the key before a message. */
export const located = (key: string, value: Value | undefined, message: string): string =>
  [originOf(value)?.label, key, message].filter(Boolean).join(': ');

export const mistake = (key: string, value: Value | undefined, message: string): UsageError =>
  new UsageError('INVALID_CONFIG', located(key, value, message));
