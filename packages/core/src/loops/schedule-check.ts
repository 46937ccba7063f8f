// Reports, before training, a learning-rate schedule that the run's limits lead past its end.
import { overrunOf } from '@fulgur/nn';
import { FulgurError, warnOnce } from '@fulgur/runtime';
import { findMethod } from '../hooks/methods.js';
import type { LRSchedulerConfig } from '../optimization/configure-optimizers.js';
import { isTrial } from '../trainer/attachment.js';
import type { TrainerContext } from '../trainer/context.js';

const multiplesIn = (after: number, upTo: number, of: number): number => Math.floor(upTo / of) - Math.floor(after / of);

/** How often the scheduler is stepped before a limit ends the run. Where that cannot be told, it errs on the low side. */
function stepsAhead({ settings, progress, feeds }: TrainerContext, { interval, frequency }: LRSchedulerConfig): number {
  const { maxEpochs, maxSteps, accumulateGradBatches: group } = settings;
  const { count, batches } = feeds.train[0]!;
  const [epoch, done] = progress.isLastBatch ? [progress.epoch + 1, 0] : [progress.epoch, progress.batchesDone];
  const epochs = maxEpochs === -1 ? Infinity : maxEpochs - epoch;
  const steps = maxSteps === -1 ? Infinity : maxSteps - progress.globalStep;
  if (epochs <= 0 || steps <= 0) return 0;
  if (batches.length === undefined) {
    if (interval === 'epoch') return steps === Infinity ? multiplesIn(epoch, epoch + epochs, frequency) : 0;
    return epochs === Infinity && frequency === 1 ? steps : 0;
  }
  // An epoch that began with another batch size may be a batch shorter.
  const { feed } = batches.seek(done, progress.isLastBatch ? 0 : progress.samplesDone);
  const ownCount = Math.min(count, count - batches.length + feed.length!);
  const inFirst = Math.max(0, Math.ceil(ownCount / group) - Math.floor(done / group));
  const inLater = Math.ceil(count / group);
  const whole = Math.min(epochs, steps < inFirst ? 0 : 1 + Math.floor((steps - inFirst) / inLater));
  if (interval === 'epoch') return multiplesIn(epoch, epoch + whole, frequency);
  if (frequency === 1) return Math.min(steps, inFirst + (epochs - 1) * inLater);
  const perEpoch = Math.floor(count / (group * frequency));
  return perEpoch && Math.max(0, whole - Math.sign(done)) * perEpoch;
}

export function checkSchedules(context: TrainerContext): void {
  const { module, optimization, progress, trainer } = context;
  // The module steps its schedulers when it likes.
  if (!module.automaticOptimization || findMethod(module, 'lrSchedulerStep') || isTrial(trainer)) return;
  const own = optimization.schedulers.map((config, index) => {
    const { scheduler } = config;
    const end = scheduler.lastEpoch + stepsAhead(context, config);
    const overrun = overrunOf(scheduler, scheduler.lastEpoch, end);
    return { overrun, end, fitted: progress.schedulesFit?.[index] === true };
  });
  // Ranks may differ by a batch, and must come to the same decision.
  const outlooks = context.strategy.broadcast(own);
  for (const [index, { overrun, end, fitted }] of outlooks.entries()) {
    if (!overrun) continue;
    const problem = `The run's limits take its schedule to step ${end}, past the end of ${overrun.schedule}`;
    if (overrun.isWarmup) {
      warnOnce('SCHEDULE_OVERRUN', `${problem}. It counts optimizer steps: pass trainer.estimatedSteppingBatches.`);
      continue;
    }
    const remedy =
      'A checkpoint brings back its own schedule. Resume with the earlier limits, start a new schedule from its ' +
      `weights with loadFromCheckpoint, or lengthen checkpoint.lrSchedulers[${index}] in onLoadCheckpoint.`;
    if (fitted && overrun.fails) throw new FulgurError('SCHEDULE_EXHAUSTED', `${problem}. ${remedy}`);
    if (fitted) warnOnce('SCHEDULE_OVERRUN', `${problem}, after which the rate rises again. ${remedy}`);
    // Limits that were always too wide may count on early stopping.
    else if (overrun.fails)
      warnOnce('SCHEDULE_OVERRUN', `${problem}. Training will fail there, unless it stops sooner.`);
  }
  progress.schedulesFit = outlooks.map(({ overrun }) => !overrun);
}
