// Finds the methods that users wrote, under Fulgur's spelling or Lightning's.
import { FulgurError } from '@fulgur/runtime';

export type Method = (...args: unknown[]) => unknown;

// Step methods are looked up for every batch.
const spellings = new Map<string, string>();

export function snakeCase(name: string): string {
  let spelling = spellings.get(name);
  if (!spelling) spellings.set(name, (spelling = name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`)));
  return spelling;
}

function doNothing(): void {}

/** Gives a base class empty methods, so that `super.onFitStart()` works. They are never subscribed. */
export function defineEmptyMethods(prototype: object, names: readonly string[]): void {
  for (const name of names) {
    if (!(name in prototype)) Object.defineProperty(prototype, name, { value: doNothing, writable: true });
  }
}

/** The bound method, if `target` has one that does anything. */
export function findMethod(target: object, name: string): Method | undefined {
  const members = target as Record<string, unknown>;
  const method = members[snakeCase(name)] ?? members[name];
  return typeof method === 'function' && method !== doNothing ? (method as Method).bind(target) : undefined;
}

export function asyncStepError(what: string): FulgurError {
  return new FulgurError(
    'ASYNC_NOT_ALLOWED',
    `${what} must be synchronous, but it is async or returns a promise. Await things in the data loader or in a ` +
      'hook such as onTrainBatchStart, and read tensors with dataSync().',
  );
}
