import type { Stage, StepKind } from '@fulgur/core';
import type { Module } from '@fulgur/nn';
import type { LazyGraphOptions, LazyStats } from '@fulgur/runtime';
import { RecordingExecutor } from './executor.js';
import { MarkStepStrategy } from './mark-step.js';

/** The options of {@link LazyStrategy}. */
export type LazyStrategyOptions = LazyGraphOptions;

/**
 * `'lazy'`: records each step's ops, and runs them as one native program, which updates the weights in place.
 * The step's JavaScript still runs every time, and the results are those of `'single_device'`, bit for bit.
 */
export class LazyStrategy extends MarkStepStrategy {
  static {
    this.essentialHooks('teardown');
  }

  override readonly name: string = 'lazy';

  readonly #executor: RecordingExecutor;

  constructor(options: LazyStrategyOptions = {}) {
    super();
    this.#executor = new RecordingExecutor(options);
  }

  /** Counts over all of this strategy's runs. */
  get stats(): Readonly<LazyStats> {
    return this.#executor.stats;
  }

  markStep(): void {
    this.#executor.markStep();
  }

  override stepContext<T>(kind: StepKind, step: () => T): T {
    const outputs = this.#executor.record(() => super.stepContext(kind, step));
    // A batch that only accumulates gradients has had no mark yet.
    if (kind === 'train') this.markStep();
    return outputs;
  }

  override ownLoopContext<T>(part: () => T): T {
    return this.#executor.recordRestOfStep(part);
  }

  override teardown(_host?: unknown, _module?: Module, _stage?: Stage): void {
    this.#executor.dispose();
  }

  override profilerSummary(): string {
    return this.#executor.summary();
  }
}
