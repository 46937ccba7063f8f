// Tells in advance whether a schedule would be stepped past its end.
import { CosineAnnealingLR } from './cosine.js';
import { OneCycleLR } from './one-cycle.js';
import type { LRScheduler } from './scheduler.js';
import { SequentialLR } from './sequential.js';
import { warmupPlanOf } from './warmup.js';

export interface Overrun {
  /** The scheduler and its length, in words. */
  schedule: string;
  /** Whether the step past the end throws. */
  fails: boolean;
  /** Whether it is a warm-up schedule, whose length is not in its state dict. */
  isWarmup?: boolean;
}

/** A subclass that steps or computes in its own way may have no end. */
function actsAs<Type extends LRScheduler>(
  scheduler: LRScheduler,
  { prototype }: { prototype: Type },
): scheduler is Type {
  return scheduler['getLr'] === prototype['getLr'] && scheduler.step === prototype.step;
}

/** What goes wrong on the way from `from` to a `lastEpoch` of `to`, if anything does. */
export function overrunOf(scheduler: LRScheduler, from: number, to: number): Overrun | undefined {
  if (to <= from) return undefined;
  const { name } = scheduler.constructor;
  const plan = warmupPlanOf(scheduler);
  if (plan && to > (plan.numTrainingSteps ?? Infinity))
    return { schedule: `${plan.name} with numTrainingSteps ${plan.numTrainingSteps}`, fails: false, isWarmup: true };
  if (actsAs(scheduler, OneCycleLR)) {
    const { totalSteps } = scheduler['options'];
    return to > totalSteps ? { schedule: `${name} with totalSteps ${totalSteps}`, fails: true } : undefined;
  }
  if (actsAs(scheduler, CosineAnnealingLR)) {
    const { tMax } = scheduler['options'];
    return to > tMax ? { schedule: `${name} with tMax ${tMax}`, fails: false } : undefined;
  }
  if (!actsAs(scheduler, SequentialLR)) return undefined;
  const { schedulers, milestones } = scheduler['options'];
  const overruns = schedulers.flatMap((part, turn) => {
    const [start, end] = [milestones[turn - 1] ?? 0, (milestones[turn] ?? Infinity) - 1];
    return overrunOf(part, from - start, Math.min(to, end) - start) ?? [];
  });
  return overruns.find(({ fails }) => fails) ?? overruns[0];
}
