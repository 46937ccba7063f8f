// Combines logged values across ranks. A rank may lack a value altogether, as when it had no batches.
import { scoped } from '@fulgur/runtime';
import type { Strategy } from '../plugins/strategy.js';
import { keyOf, type LogCollection } from './log-collection.js';
import type { LoggedValue, Tally } from './logged-value.js';
import { reduceTotals } from './running-total.js';

function gatherByKey(strategy: Strategy, values: readonly LoggedValue[], purpose: string): Tally[][] {
  const byKey = new Map<string, Tally[]>();
  // Most steps have nothing to share, and a number is the quickest thing to send.
  const own = values.length > 0 ? values.map((value) => value.tally()) : 0;
  for (const tally of strategy.allGather<Tally[] | 0>(own, purpose).flatMap((tallies) => tallies || [])) {
    const key = keyOf(tally.spec);
    byKey.set(key, [...(byKey.get(key) ?? []), tally]);
  }
  return [...byKey.values()];
}

/** Gives every rank the epoch's `syncDist` values and `Metric`s over all ranks. */
export function syncEpochValues(
  strategy: Strategy,
  collection: LogCollection,
  values = [...collection.values.values()],
): void {
  if (strategy.worldSize === 1) return;
  scoped(() => {
    const shared = values.filter(({ spec, metric }) => spec.onEpoch && (spec.syncDist || metric));
    const merged: LoggedValue[] = [];
    let anyMetric = false;
    for (const tallies of gatherByKey(strategy, shared, "syncing an epoch's logged values")) {
      const { spec, metricState } = tallies[0]!;
      const value = collection.valueFor(spec);
      if (!metricState) {
        const parts = tallies.flatMap(({ total, weight }) => (total === undefined ? [] : [{ total, weight }]));
        if (parts.length > 0) value.synced = reduceTotals(parts, spec.reduceFx);
        continue;
      }
      anyMetric = true;
      if (!value.metric) continue;
      value.synced = value.metric.computeMerged(tallies.flatMap((tally) => tally.metricState ?? []));
      merged.push(value);
    }
    // A rank that never logged a Metric has nothing to compute it with, and takes another's result.
    if (!anyMetric) return;
    for (const { spec, synced } of strategy.allGather(merged.map(({ spec, synced }) => ({ spec, synced }))).flat()) {
      collection.valueFor(spec).synced = synced;
    }
  });
}

/** Gives every rank the `syncDist` values that were logged in this step, over all ranks. */
export function syncStepValues(strategy: Strategy, collection: LogCollection, values: readonly LoggedValue[]): void {
  for (const tallies of gatherByKey(strategy, values, "syncing a step's logged values")) {
    const { spec } = tallies[0]!;
    const parts = tallies.map(({ latest, latestWeight: weight }) => ({
      total: Number(latest) * (spec.reduceFx === 'mean' ? weight : 1),
      weight,
    }));
    collection.valueFor(spec).latest = reduceTotals(parts, spec.reduceFx);
  }
}
