import type { LogPosition } from '@fulgur/core';

/** It must be asked about every earlier entry once, in the log's order. */
export type IsSuperseded = (series: string, step: number) => boolean;

/**
 * Finds where a run goes over ground that an earlier one covered in the same folder. The first time it logs a series,
 * the earlier entries of that series from that step on are superseded, other than those from before its checkpoint. A
 * series that it never logs is left alone.
 */
export class Overlap {
  /** The earlier entries of each series that this run has not logged yet. */
  readonly #earlier = new Map<string, { count: number; lastStep: number }>();
  /** How many entries of each series are this run's, or come before one that is. */
  readonly #counts = new Map<string, number>();
  #resumed = false;
  #position: LogPosition | undefined;

  addEarlier(series: string, step: number): void {
    const { count = 0, lastStep = step } = this.#earlier.get(series) ?? {};
    this.#earlier.set(series, { count: count + 1, lastStep: Math.max(step, lastStep) });
  }

  hasEarlier(series: string): boolean {
    return this.#earlier.has(series);
  }

  tell(): LogPosition {
    return (this.#position ??= new Map(this.#counts));
  }

  /** Makes the earlier entries up to `position` this run's own. */
  seek(position: LogPosition): void {
    for (const [series, { count }] of this.#earlier)
      this.#counts.set(series, Math.min(count, position.get(series) ?? 0));
    [this.#resumed, this.#position] = [true, undefined];
  }

  /** Calls `setAside` if `entries` may supersede anything, and then `append`. */
  write(
    entries: readonly (readonly [series: string, step: number])[],
    setAside: (isSuperseded: IsSuperseded) => void,
    append: () => void,
  ): void {
    const met = new Map<string, { firstStep: number; own: number; kept: number; reached: boolean }>();
    for (const [series, firstStep] of entries) {
      if (this.#earlier.has(series) && !met.has(series))
        met.set(series, { firstStep, own: this.#counts.get(series) ?? 0, kept: 0, reached: false });
    }
    const overlaps = [...met].some(([series, { firstStep, own }]) => {
      const { count, lastStep } = this.#earlier.get(series)!;
      return count > own && firstStep <= lastStep;
    });
    if (overlaps) {
      setAside((series, step) => {
        const tally = met.get(series);
        if (!tally) return false;
        // What follows a repeated entry is repeated too, even at a lower step, such as a validation batch's.
        tally.reached = tally.kept >= tally.own && (step >= tally.firstStep || (tally.reached && this.#resumed));
        if (!tally.reached) tally.kept++;
        return tally.reached;
      });
    }
    for (const [series, { kept }] of met) {
      this.#counts.set(series, overlaps ? kept : this.#earlier.get(series)!.count);
      this.#earlier.delete(series);
    }
    this.#position = undefined;
    append();
    for (const [series] of entries) this.#counts.set(series, (this.#counts.get(series) ?? 0) + 1);
  }
}
