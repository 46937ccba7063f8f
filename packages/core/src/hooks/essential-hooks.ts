// Hook methods that an override adds to rather than replaces, such as the one in which a strategy reduces gradients.
import { isPromiseLike } from '@fulgur/runtime';
import { findMethod, type Method } from './methods.js';
import { HOOKS, type HookName } from './table.js';

type Methods = Partial<Record<HookName, Method>>;

/** For each essential method, the subscribers for which it has yet to run in the hook being raised. */
const owing = new WeakMap<Method, WeakSet<object>>();

export function makeEssential(prototype: object, hook: HookName): void {
  const work = (prototype as Methods)[hook]!;
  const subscribers = new WeakSet<object>();
  function method(this: object, ...args: unknown[]): unknown {
    subscribers.delete(this);
    return work.apply(this, args);
  }
  owing.set(method, subscribers);
  Object.defineProperty(prototype, hook, { value: method, writable: true, configurable: true });
}

function nearestEssential(target: object | null, hook: HookName): Method | undefined {
  if (!target) return undefined;
  const method = Object.getOwnPropertyDescriptor(target, hook)?.value as Method | undefined;
  return method && owing.has(method) ? method : nearestEssential(Object.getPrototypeOf(target) as object | null, hook);
}

/** The subscriber's method, followed by the essential one that it overrides unless it calls that through `super`. */
export function findHookMethod(subscriber: object, hook: HookName): Method | undefined {
  const method = findMethod(subscriber, hook);
  const essential = nearestEssential(subscriber, hook);
  if (!essential) return method;
  const subscribers = owing.get(essential)!;
  return (...args) => {
    const finish = (): unknown => (subscribers.has(subscriber) ? essential.apply(subscriber, args) : undefined);
    subscribers.add(subscriber);
    const result = method?.(...args);
    if (!isPromiseLike(result)) return finish();
    // The bus refuses a promise within a step, and the work must not happen later.
    return HOOKS[hook].sync ? result : result.then(finish);
  };
}
