// The hooks around epochs and batches, in which subscribers save checkpoints. Those who come after the one that saves
// must not lose their turn.
import { RandomStream } from '@fulgur/runtime';
import type { Turnstile } from '../hooks/hook-bus.js';
import { HookStage, type HookArguments, type HookName } from '../hooks/table.js';
import type { TrainerContext } from '../trainer/context.js';

export class TrainingHooks {
  readonly #context: TrainerContext;
  #moduleAnswer: unknown;
  #batchEnd: { args: HookArguments<'onTrainBatchEnd'>; served: Set<object> } | undefined;

  constructor(context: TrainerContext) {
    this.#context = context;
  }

  /** The bus tells it what the module's methods return. */
  readonly hearModule = (hook: HookName, result: unknown): void => {
    if (hook === 'onTrainBatchStart') this.#moduleAnswer = result;
  };

  /** A run that resumes within the hook raises it again, for the subscribers that had not had their turn. */
  async raise(hook: 'onTrainEpochStart' | 'onValidationEnd' | 'onTrainEpochEnd'): Promise<void> {
    const { progress, bus, strategy } = this.#context;
    const servedEarlier = progress.phase === hook ? [...progress.served] : [];
    progress.phase = hook;
    progress.served = [];
    const stream = new RandomStream();
    const admits: Turnstile = ({ name }) => {
      // What one subscriber draws must not depend on whether those before it ran in this process.
      const keys = [
        hook,
        progress.epoch,
        progress.totalBatchesDone,
        name,
        progress.served.filter((n) => n === name).length,
      ];
      stream.state = new RandomStream(progress.seed, strategy.globalRank, ...keys).state;
      progress.served.push(name);
      const index = servedEarlier.indexOf(name);
      if (index >= 0) servedEarlier.splice(index, 1);
      return index < 0;
    };
    await stream.run(() => bus.raiseFor(hook, admits));
  }

  /** Resolves to whether the module, on any rank, ends the epoch by returning -1. */
  async raiseBatchStart(...args: HookArguments<'onTrainBatchStart'>): Promise<boolean> {
    const { bus, lockstep } = this.#context;
    this.#moduleAnswer = undefined;
    await bus.raise('onTrainBatchStart', ...args);
    return lockstep.agreeOnSkipping(this.#moduleAnswer === -1);
  }

  async raiseBatchEnd(...args: HookArguments<'onTrainBatchEnd'>): Promise<void> {
    this.#context.progress.phase = 'onTrainBatchEnd';
    this.#batchEnd = { args, served: new Set() };
    try {
      await this.#serveBatchEnd(Infinity);
    } finally {
      this.#batchEnd = undefined;
    }
  }

  /**
   * A resumed run has no batch to raise `onTrainBatchEnd` with, so a save within that hook waits for its later
   * subscribers, other than those that save. Elsewhere there is nothing to wait for.
   */
  catchUpBeforeSaving(): Promise<void> | undefined {
    return this.#serveBatchEnd(HookStage.checkpoints);
  }

  #serveBatchEnd(belowStage: number): Promise<void> | undefined {
    if (!this.#batchEnd) return undefined;
    const { args, served } = this.#batchEnd;
    const admits: Turnstile = (tap) => (tap.stage ?? 0) < belowStage && !served.has(tap) && Boolean(served.add(tap));
    return this.#context.bus.raiseFor('onTrainBatchEnd', admits, ...args);
  }
}
