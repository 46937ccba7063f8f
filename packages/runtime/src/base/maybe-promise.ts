import { FulgurError } from './errors.js';

/** Hot paths stay synchronous unless user code really is asynchronous. */
export type MaybePromise<T> = T | Promise<T>;

export function isPromiseLike(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}

const notSynchronous = (owner: string): FulgurError =>
  new FulgurError('ASYNC_NOT_ALLOWED', `${owner} takes a synchronous function. Await your data before calling it.`);

/** `result`, unless the function given to `owner` turned out to be asynchronous. */
export function refusePromise<T>(owner: string, result: T, refusal = notSynchronous): T {
  if (!isPromiseLike(result)) return result;
  // It will probably fail on a freed tensor. That must not become an unhandled rejection beside the real error.
  result.then(undefined, () => {});
  throw refusal(owner);
}
