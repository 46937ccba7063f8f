// When `fit` ends.
import type { TrainerContext } from '../trainer/context.js';

/** Says which limit has been reached, if one has. */
export function limitReached({ settings, progress }: TrainerContext): string | undefined {
  const { maxEpochs, maxSteps } = settings;
  const { epoch, globalStep } = progress;
  if (maxSteps !== -1 && globalStep >= maxSteps) return `maxSteps is ${maxSteps} and ${globalStep} steps are done`;
  return maxEpochs !== -1 && epoch >= maxEpochs ? `maxEpochs is ${maxEpochs} and ${epoch} epochs are done` : undefined;
}

/** Whether a stop was asked for and the minimums allow it. */
export function isStoppingEarly({ settings, progress, lockstep }: TrainerContext): boolean {
  return lockstep.shouldStop && progress.epoch >= settings.minEpochs && progress.globalStep >= settings.minSteps;
}

export function isFinished(context: TrainerContext): boolean {
  return limitReached(context) !== undefined || isStoppingEarly(context);
}
