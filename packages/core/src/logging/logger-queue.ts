// Keeps calls to loggers in order, even from code that cannot await them. A rejection is kept for whoever can.
import { isPromiseLike } from '@fulgur/runtime';

export class LoggerQueue {
  #last: Promise<void> | undefined;
  #failure: { error: unknown } | undefined;

  /** Makes the call at once, unless an earlier one is under way. */
  add(call: () => unknown): void {
    const result = this.#last ? this.#last.then(call) : call();
    if (!isPromiseLike(result)) return;
    const last: Promise<void> = Promise.resolve(result)
      .catch((error: unknown) => (this.#failure ??= { error }))
      .then(() => {
        if (this.#last === last) this.#last = undefined;
      });
    this.#last = last;
  }

  /** Resolves when the calls so far have ended, well or not. Undefined if they have. */
  get pending(): Promise<void> | undefined {
    return this.#last;
  }

  /** Throws the first rejection since it last threw. */
  throwIfFailed(): void {
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure.error;
  }

  async flush(): Promise<void> {
    await this.#last;
    this.throwIfFailed();
  }
}
