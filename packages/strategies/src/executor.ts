// How a strategy's steps run: each op at once, or recorded and run at a mark. Where they run is the strategy's business.
import { LazyGraph } from '@fulgur/runtime';

export interface Executor {
  /** Runs `step`, whose ops may stay pending until `markStep`. */
  record<T>(step: () => T): T;
  /** Runs a part of a step that is the user's own code, and marks by itself when that step ends. */
  recordRestOfStep<T>(part: () => T): T;
  /** Runs the ops that are pending. */
  markStep(): void;
  /** Frees what it keeps between steps. It stays usable. */
  dispose(): void;
  /** What the profiler should print, if anything. */
  summary(): string | undefined;
}

export const eagerExecutor: Executor = {
  record: (step) => step(),
  recordRestOfStep: (part) => part(),
  markStep() {},
  dispose() {},
  summary: () => undefined,
};

export class RecordingExecutor extends LazyGraph implements Executor {
  summary(): string {
    const { graphsCompiled, cacheHits, replays, earlyRuns } = this.stats;
    const causes = Object.entries(earlyRuns).sort(([, a], [, b]) => b - a);
    return [
      `Lazy graphs: ${graphsCompiled} planned, ${cacheHits} cache hits, ${replays} steps op by op`,
      ...causes.map(([cause, count]) => `  ${count} early ${count === 1 ? 'run' : 'runs'}: ${cause}`),
    ].join('\n');
  }
}
