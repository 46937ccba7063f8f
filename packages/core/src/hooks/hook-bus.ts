// Creates the tapable hooks of one Trainer or Fabric, subscribes objects to them and raises them.
import { FulgurError, isPromiseLike, messageOf, nearestName, type MaybePromise, refusePromise } from '@fulgur/runtime';
import { AsyncSeriesHook, SyncHook } from 'tapable';
import { ActionWatchers } from '../profiling/action-watchers.js';
import { findHookMethod } from './essential-hooks.js';
import { asyncStepError, snakeCase, type Method } from './methods.js';
import { warnOfStrayHooks } from './stray-hooks.js';
import {
  HOOK_NAMES,
  HOOKS,
  type AsyncHookName,
  type HookArguments,
  type HookName,
  type SyncHookName,
  type TrainerHooks,
} from './table.js';

type Done = (error?: Error) => void;

interface Tap {
  name: string;
  type: 'sync' | 'async' | 'promise';
  fn: Method;
  stage?: number;
  before?: string | string[];
  subscriber?: object;
}

/** A tapable hook without its argument types. */
interface AnyHook {
  taps: Tap[];
  tap(options: Partial<Tap>, fn: Method): void;
  intercept(interceptor: { register(tap: Tap): Tap }): void;
  call(...args: unknown[]): void;
  callAsync(...args: unknown[]): void;
  _resetCompilation(): void;
}

export interface Subscription {
  name: string;
  stage: number;
  /** Modules and data modules are not handed the trainer and the module. */
  bare?: boolean;
  /** Sees what each method returns. */
  onResult?: (hook: HookName, result: unknown) => void;
}

/** Decides whether a subscriber gets its turn in the hook being raised. */
export type Turnstile = (subscriber: Readonly<Pick<Tap, 'name' | 'stage'>>) => boolean;

const failures = new WeakSet<object>();

function hookFailure(subscriber: string, hook: HookName, cause: unknown): FulgurError {
  // Hooks raise hooks, as when a callback saves a checkpoint. The innermost subscriber is the one to name.
  if (cause instanceof FulgurError && failures.has(cause)) return cause;
  const message = `${subscriber} failed in ${hook}: ${messageOf(cause)}`;
  const failure =
    cause instanceof FulgurError
      ? new FulgurError(cause.code, message, { cause })
      : new FulgurError('HOOK_FAILED', message, { cause });
  failures.add(failure);
  return failure;
}

function checkBefore(hookName: HookName, hook: AnyHook, tap: Tap): void {
  const names = hook.taps.map(({ name }) => name);
  const unknown = [tap.before ?? []].flat().find((name) => !names.includes(name));
  if (unknown === undefined) return;
  const nearest = nearestName(unknown, names);
  throw new FulgurError(
    'UNKNOWN_SUBSCRIBER',
    `'${tap.name}' asks to run before '${unknown}', which does not subscribe to ${hookName}. ` +
      `${nearest ? `Did you mean '${nearest}'? ` : ''}To run before the module, leave out \`before\`.`,
  );
}

export class HookBus {
  readonly hooks: TrainerHooks;
  readonly watchers = new ActionWatchers();
  /** The second argument of every hook. */
  module: unknown;
  /** The hook or step method that is running. */
  current: string | undefined;

  readonly #host: unknown;
  readonly #byName: Record<HookName, AnyHook>;
  #turnstile: { hook: HookName; admits: Turnstile } | undefined;
  #sweep: { hook: HookName; errors: unknown[] } | undefined;

  /** `host`, the Trainer or Fabric, is the first argument of every hook. */
  constructor(host: unknown) {
    this.#host = host;
    const entries = HOOK_NAMES.map((name) => [name, this.#createHook(name)] as const);
    this.#byName = Object.fromEntries(entries) as Record<HookName, AnyHook>;
    const hooks = { ...this.#byName };
    for (const [name, hook] of entries) {
      if (snakeCase(name) !== name) Object.defineProperty(hooks, snakeCase(name), { value: hook });
    }
    this.hooks = Object.freeze(hooks) as unknown as TrainerHooks;
  }

  /** Taps each hook for which `subscriber` has a method. */
  subscribe(subscriber: object, { name, stage, bare, onResult }: Subscription, only = HOOK_NAMES): void {
    warnOfStrayHooks(subscriber, name);
    for (const hook of only) {
      const method = findHookMethod(subscriber, hook);
      if (!method) continue;
      const call: Method = bare ? (_host, _module, ...args) => method(...args) : method;
      const reporting: Method = (...args) => {
        const result = call(...args);
        if (isPromiseLike(result)) return result.then((value) => onResult?.(hook, value));
        return onResult?.(hook, result);
      };
      this.#byName[hook].tap({ name, stage, subscriber }, onResult ? reporting : call);
    }
  }

  /** Subscribes a callback, a precision plugin, a strategy or an accelerator, at its own stage. */
  subscribePlugin(subscriber: { hookStage: number }): void {
    this.subscribe(subscriber, { name: subscriber.constructor.name || 'anonymous', stage: subscriber.hookStage });
  }

  unsubscribe(subscriber: object): void {
    for (const hook of Object.values(this.#byName)) {
      hook.taps = hook.taps.filter((tap) => tap.subscriber !== subscriber);
      // tapable has no way to remove a tap, and caches the function that it compiled from them.
      // This method is private, so package.json pins tapable's exact version.
      hook._resetCompilation();
    }
  }

  /** A line for each hook that has subscribers, with those in running order. */
  describe(): string {
    const used = HOOK_NAMES.filter((hook) => this.#byName[hook].taps.length > 0);
    const width = Math.max(...used.map((hook) => hook.length));
    return used
      .map((hook) => `${hook.padEnd(width)}  ${this.#byName[hook].taps.map(({ name }) => name).join(' > ')}`)
      .join('\n');
  }

  raiseSync<Name extends SyncHookName>(name: Name, ...args: HookArguments<Name>): void {
    const hook = this.#byName[name];
    if (hook.taps.length > 0) this.within(name, () => hook.call(this.#host, this.module, ...args));
  }

  /** Returns a promise only if a subscriber did, or failed. */
  raise<Name extends AsyncHookName>(name: Name, ...args: HookArguments<Name>): MaybePromise<void> {
    const hook = this.#byName[name];
    if (hook.taps.length === 0) return;
    const outer = this.current;
    let succeeded = false;
    let settle: Done | undefined;
    let failure: Error | undefined;
    this.current = name;
    hook.callAsync(this.#host, this.module, ...args, (error?: Error) => {
      this.current = outer;
      succeeded = !error;
      failure = error;
      settle?.(error);
    });
    if (succeeded) return;
    return new Promise((resolve, reject) => {
      settle = (error) => (error ? reject(error) : resolve());
      if (failure) settle(failure);
    });
  }

  /** Raises a hook for the subscribers that `admits` lets through. */
  async raiseFor<Name extends AsyncHookName>(
    name: Name,
    admits: Turnstile,
    ...args: HookArguments<Name>
  ): Promise<void> {
    const outer = this.#turnstile;
    this.#turnstile = { hook: name, admits };
    try {
      await this.raise(name, ...args);
    } finally {
      this.#turnstile = outer;
    }
  }

  /** Raises a hook of the shutdown, in which one failure must not cost the others their turn. Returns the failures. */
  async raiseToAll<Name extends AsyncHookName>(name: Name, ...args: HookArguments<Name>): Promise<unknown[]> {
    const errors: unknown[] = [];
    this.#sweep = { hook: name, errors };
    try {
      await this.raise(name, ...args);
    } finally {
      this.#sweep = undefined;
    }
    return errors;
  }

  /** Runs `fn` as the hook or step method `name`, which sets the defaults of `log`. */
  within<T>(name: string, fn: () => T): T {
    const outer = this.current;
    this.current = name;
    try {
      return fn();
    } finally {
      this.current = outer;
    }
  }

  #createHook(name: HookName): AnyHook {
    const { sync, args } = HOOKS[name];
    const names = ['trainer', 'module', ...args] as never;
    const hook = (sync ? new SyncHook(names, name) : new AsyncSeriesHook(names, name)) as unknown as AnyHook;
    hook.intercept({
      register: (tap) => {
        checkBefore(name, hook, tap);
        return sync ? this.#guardSync(name, tap) : this.#guardAsync(name, tap);
      },
    });
    return hook;
  }

  #guardSync(hook: HookName, tap: Tap): Tap {
    const action = `${tap.name}.${hook}`;
    const fn: Method = (...args) => {
      try {
        this.watchers.watch(action, () => refusePromise(hook, tap.fn(...args), asyncStepError));
      } catch (error) {
        throw hookFailure(tap.name, hook, error);
      }
    };
    return { ...tap, fn };
  }

  /** tapable does not await what a plain `tap` returns. As a callback-style tap, one may finish now or later. */
  #guardAsync(hook: HookName, tap: Tap): Tap {
    const action = `${tap.name}.${hook}`;
    const call: Method =
      tap.type === 'async'
        ? (...args) =>
            new Promise<void>((resolve, reject) =>
              tap.fn(...args, (error?: Error) => (error ? reject(error) : resolve())),
            )
        : tap.fn;
    const fail = (cause: unknown, done: Done): void => {
      const failure = hookFailure(tap.name, hook, cause);
      if (this.#sweep?.hook !== hook) return done(failure);
      this.#sweep.errors.push(failure);
      done();
    };
    const fn: Method = (...args) => {
      const done = args.pop() as Done;
      if (this.#turnstile?.hook === hook && !this.#turnstile.admits(tap)) return done();
      let result: unknown;
      try {
        result = this.watchers.watch(action, () => call(...args));
      } catch (error) {
        return fail(error, done);
      }
      if (!isPromiseLike(result)) return done();
      result.then(
        () => done(),
        (error) => fail(error, done),
      );
    };
    return { ...tap, type: 'async', fn };
  }
}
