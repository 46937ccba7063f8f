import type { Stage, StepKind } from '@fulgur/core';
import type { Module } from '@fulgur/nn';
import { LazyGraph, type LazyGraphOptions, type LazyStats } from '@fulgur/runtime';
import { MarkStepStrategy } from './mark-step.js';

/** The options of {@link LazyStrategy}. */
export type LazyStrategyOptions = LazyGraphOptions;

/**
 * `'lazy'`: records each step's ops, and runs them as one TensorFlow graph that is compiled once its structure repeats.
 * The step's JavaScript still runs every time, and the results are those of `'single_device'`, bit for bit.
 */
export class LazyStrategy extends MarkStepStrategy {
  static {
    this.essentialHooks('teardown');
  }

  override readonly name: string = 'lazy';

  readonly #graph: LazyGraph;

  constructor(options: LazyStrategyOptions = {}) {
    super();
    this.#graph = new LazyGraph(options);
  }

  /** Counts over all of this strategy's runs. */
  get stats(): Readonly<LazyStats> {
    return this.#graph.stats;
  }

  markStep(): void {
    this.#graph.markStep();
  }

  override stepContext<T>(kind: StepKind, step: () => T): T {
    const outputs = this.#graph.record(() => super.stepContext(kind, step));
    // A batch that only accumulates gradients has had no mark yet.
    if (kind === 'train') this.markStep();
    return outputs;
  }

  override ownLoopContext<T>(part: () => T): T {
    return this.#graph.recordRestOfStep(part);
  }

  override teardown(_host?: unknown, _module?: Module, _stage?: Stage): void {
    this.#graph.dispose();
  }

  override profilerSummary(): string {
    const { graphsCompiled, cacheHits, replays, graphsRejected, earlyRuns } = this.stats;
    const causes = Object.entries(earlyRuns).sort(([, a], [, b]) => b - a);
    return [
      `Lazy graphs: ${graphsCompiled} compiled, ${graphsRejected} rejected, ${cacheHits} cache hits, ${replays} runs op by op`,
      ...causes.map(([cause, count]) => `  ${count} early ${count === 1 ? 'run' : 'runs'}: ${cause}`),
    ].join('\n');
  }

  /** Deferred, so that the update joins the same graph. Whoever reads a gradient runs what is pending anyway. */
  protected override markAfterBackward(): void {}
}
