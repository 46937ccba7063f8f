// Turns SIGINT, SIGTERM and a run's AbortSignal into an orderly stop at the end of a batch.
import { FulgurError } from '@fulgur/runtime';
import type { TrainerContext } from './context.js';
import { endProcess, runAsGuest, type Guest, type StopSignal } from './process-signals.js';

export const isInterruption = (error: unknown): boolean => error instanceof FulgurError && error.code === 'INTERRUPTED';

export class Signals implements Guest {
  /** Why the run is to stop. The ranks' vote sets it too. */
  received: StopSignal | 'abort' | undefined;
  readonly #context: TrainerContext;
  #abort: AbortSignal | undefined;

  constructor(context: TrainerContext) {
    this.#context = context;
  }

  get handlesSignals(): boolean {
    return this.#context.settings.handleSignals;
  }

  /** Whether the process ends once its runs have stopped. */
  get endsProcess(): boolean {
    return this.received !== undefined && this.received !== 'abort';
  }

  /** Watches for a stop while `work` runs. */
  async during<T>(abort: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const onAbort = (): void => void (this.received ??= 'abort');
    this.#abort = abort;
    this.received = abort?.aborted ? 'abort' : undefined;
    abort?.addEventListener('abort', onAbort);
    return runAsGuest(this, () =>
      work().finally(() => {
        abort?.removeEventListener('abort', onAbort);
        // It may have come to another rank only.
        if (this.received && this.received !== 'abort') endProcess(this.received);
      }),
    );
  }

  stop(signal: StopSignal): void {
    if (!this.endsProcess) this.#context.notify(`${signal}: stopping after this batch. A second signal stops at once.`);
    this.received = signal;
  }

  throwIfReceived(): void {
    if (!this.received) return;
    if (this.endsProcess) throw new FulgurError('INTERRUPTED', `The run was interrupted by ${this.received}.`);
    const error = new FulgurError('INTERRUPTED', 'The run was aborted.', { cause: this.#abort?.reason });
    throw Object.assign(error, { name: 'AbortError' });
  }
}
