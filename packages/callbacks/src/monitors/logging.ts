// What the monitors share. They write to the loggers directly, since they also log where `module.log` may not.
import { queueMetrics, type Metrics, type Trainer } from '@fulgur/core';
import { FulgurError } from '@fulgur/runtime';

export function requireLogger(trainer: Trainer, monitor: object): void {
  if (trainer.loggers.length > 0 || trainer.fastDevRun) return;
  throw new FulgurError(
    'MISSING_LOGGER',
    `${monitor.constructor.name} has nowhere to write, as the Trainer has no logger. Give it one, or drop the callback.`,
  );
}

const isDue = ({ logEveryNSteps, shouldStop }: Trainer, count: number): boolean =>
  logEveryNSteps > 0 && (count % logEveryNSteps === 0 || shouldStop);

/** Whether the training batch in hand is one that the Trainer logs. */
export const logsTrainingBatch = (trainer: Trainer): boolean =>
  !trainer.isAccumulating && isDue(trainer, trainer.loggerStep + 1);

export const logsEvaluationBatch = (trainer: Trainer, batchIdx: number): boolean =>
  !trainer.sanityChecking && isDue(trainer, batchIdx + 1);

export function sendToLoggers(trainer: Trainer, metrics: Metrics, step = trainer.loggerStep): void {
  if (!trainer.isGlobalZero || Object.keys(metrics).length === 0) return;
  queueMetrics(trainer, metrics, step);
}

export const prefixed = (prefix: string, metrics: Metrics): Metrics =>
  Object.fromEntries(Object.entries(metrics).map(([name, value]) => [prefix + name, value]));
