// What a Trainer puts into a checkpoint, and how it takes it back out.
import {
  fromHost,
  layerNamesOf,
  noteLayerNames,
  warnOfOldWeights,
  type LayerNames,
  type OptimizerStateDict,
  type SchedulerStateDict,
  type StateDict,
} from '@fulgur/nn';
import { FulgurError, isPlainObject, letGo, tensorsIn, warnOnce, type RandomState } from '@fulgur/runtime';
import { noteTrained } from '../configure-model.js';
import { findMethod } from '../hooks/methods.js';
import { savedHyperparameters } from '../hyperparameters.js';
import type { LightningModule } from '../lightning-module.js';
import type { Subscriber } from '../subscriber.js';
import type { TrainerContext } from '../trainer/context.js';
import { withFrozenWeights, type FrozenWeights } from './frozen-weights.js';
import type { Checkpoint } from './io/checkpoint-io.js';
import { describeKernels, warnOfOtherKernels } from './kernels.js';
import type { LogPosition } from './log-positions.js';
import { restoreLoopState, type LoopState } from './loop-state.js';
import { captureResumePoint, statesOf, type States } from './resume-point.js';

export interface ModelCheckpointContents extends Checkpoint {
  epoch: number;
  globalStep: number;
  /** In milliseconds since 1970. */
  savedAt: number;
  /** Absent from older checkpoints. */
  kernels?: string;
  stateDict: StateDict;
  /** The weights that `stateDict` leaves out, if any. */
  frozenWeights?: FrozenWeights;
  /** Absent from older checkpoints, and if the user named no layer. */
  layerNames?: LayerNames;
  hyperParameters: Record<string, unknown>;
  datamoduleHyperParameters?: Record<string, unknown>;
}

export interface FullCheckpointContents extends ModelCheckpointContents {
  optimizerStates: OptimizerStateDict[];
  lrSchedulers: SchedulerStateDict[];
  /** By `stateKey`. */
  callbacks: States;
  /** The accelerator's, the strategy's and the precision plugin's, by `stateKey`. */
  plugins: States;
  datamodule?: object;
  loggers: { type: string; state: Record<string, unknown>; position?: LogPosition | undefined }[];
  /** The process's random state when the first `fit` began. A resumed run's `setup` starts from it again. */
  initialRandomState: RandomState | undefined;
  /** The same once `configureModel` was over, which draws less if the model is built. Absent from older checkpoints. */
  randomStateAfterSetup?: RandomState | undefined;
  ranks: LoopState[];
}

export function restoreStates(subscribers: readonly Subscriber[], states: States): void {
  for (const subscriber of subscribers) {
    if (Object.hasOwn(states, subscriber.stateKey))
      findMethod(subscriber, 'loadStateDict')?.(states[subscriber.stateKey]);
  }
}

/** The current scope owns the tensors. Every rank must call it. */
export function buildCheckpoint(context: TrainerContext, weightsOnly: boolean): Checkpoint {
  const { module, datamodule, optimization, strategy } = context;
  const resumePoint = context.books.bookmark.point;
  const { epoch, globalStep } = resumePoint ?? context.progress;
  const layerNames = layerNamesOf(module);
  const model: ModelCheckpointContents = {
    epoch,
    globalStep,
    savedAt: Date.now(),
    kernels: describeKernels(strategy),
    stateDict: module.stateDict(),
    ...(layerNames && { layerNames }),
    hyperParameters: savedHyperparameters(module),
    ...(datamodule && { datamoduleHyperParameters: savedHyperparameters(datamodule) }),
  };
  if (weightsOnly) return model;
  const point = fromHost(resumePoint ?? captureResumePoint(context));
  return {
    ...model,
    optimizerStates: optimization.optimizers.map((optimizer, index) => {
      const { paramGroups, ...rest } = strategy.optimizerState(optimizer);
      return {
        ...rest,
        paramGroups: paramGroups.map((group, at) => ({ ...group, ...point.groupOptions[index]?.[at] })),
      };
    }),
    lrSchedulers: point.lrSchedulers,
    callbacks: { ...point.callbacks, ...statesOf(context.checkpointers) },
    plugins: statesOf(context.plugins),
    ...(point.datamodule && { datamodule: point.datamodule }),
    loggers: strategy.isGlobalZero
      ? context.loggers.map((logger, index) => ({
          type: logger.constructor.name,
          state: logger.stateDict(),
          position: point.logPositions[index],
        }))
      : [],
    initialRandomState: context.randomStateAtStart,
    randomStateAfterSetup: context.randomStateAfterSetup,
    ranks: strategy.allGather(point.loop),
  } satisfies FullCheckpointContents;
}

/** Call it before `onLoadCheckpoint`, which may move tensors to other keys on purpose. */
export function asModelCheckpoint(checkpoint: Checkpoint, path: string): ModelCheckpointContents {
  noteLayerNames(checkpoint.stateDict, checkpoint.layerNames);
  if (isPlainObject(checkpoint.stateDict)) return checkpoint as ModelCheckpointContents;
  throw new FulgurError(
    'CHECKPOINT_INCOMPLETE',
    `${path} holds no model: it has no stateDict. Its keys are: ${Object.keys(checkpoint).join(', ')}.`,
  );
}

export function asFullCheckpoint(checkpoint: Checkpoint, path: string): FullCheckpointContents {
  const { ranks, optimizerStates } = asModelCheckpoint(checkpoint, path);
  if (Array.isArray(ranks) && Array.isArray(optimizerStates) && optimizerStates.length > 0)
    return checkpoint as FullCheckpointContents;
  throw new FulgurError(
    'CHECKPOINT_INCOMPLETE',
    `${path} holds weights but no optimizer, so training cannot resume from it. To start a new run from its weights, use loadFromCheckpoint.`,
  );
}

/** Restores what must be in place before `setup`, in which callbacks ask for the log folder and the epoch. */
export function restoreBeforeSetup(
  { books, loggers, logs, progress, strategy }: TrainerContext,
  checkpoint: FullCheckpointContents,
): void {
  [progress.epoch, progress.globalStep] = [checkpoint.epoch, checkpoint.globalStep];
  if (!strategy.isGlobalZero) return;
  const unclaimed = [...checkpoint.loggers];
  const positions: (LogPosition | undefined)[] = [];
  for (const logger of loggers) {
    const index = unclaimed.findIndex(({ type }) => type === logger.constructor.name);
    positions.push(unclaimed[index]?.position);
    if (index < 0) continue;
    const { state } = unclaimed.splice(index, 1)[0]!;
    logs.queue.add(() => logger.loadStateDict(state, checkpoint.ranks[0]?.progress.loggerStep));
  }
  books.logPositions.hold(positions);
}

/** The rest of a checkpoint lives until the run ends, but weights and optimizer state are too large to hold twice. */
const freeEarly = (tensors: unknown): void => tensorsIn(tensors).forEach(letGo);

export function loadWeights(module: LightningModule, checkpoint: ModelCheckpointContents, strict: boolean): void {
  // Only the first release's checkpoints do not name their kernels.
  if (checkpoint.kernels === undefined) warnOfOldWeights(module);
  module.loadStateDict(withFrozenWeights(module, checkpoint, strict), { strict });
  noteTrained(module);
}

export function restoreModel({ module, datamodule }: TrainerContext, checkpoint: ModelCheckpointContents): void {
  loadWeights(module, checkpoint, module.strictLoading);
  freeEarly(checkpoint.stateDict);
  if (datamodule && checkpoint.datamodule) findMethod(datamodule, 'loadStateDict')?.(checkpoint.datamodule);
}

/** Everything but the optimizers, which callbacks may still add parameter groups to in `onFitStart`. */
export function restoreTraining(context: TrainerContext, checkpoint: FullCheckpointContents): void {
  const { callbacks, plugins, strategy, progress, logs } = context;
  const absent = Object.keys(checkpoint.callbacks).filter((key) => !callbacks.some(({ stateKey }) => stateKey === key));
  if (absent.length > 0)
    warnOnce(
      'STATE_UNCLAIMED',
      `The checkpoint has state for callbacks that this Trainer lacks: ${absent.join(', ')}.`,
    );
  warnOfOtherKernels(strategy, checkpoint.kernels);
  // `onLoadCheckpoint` may have changed them.
  [progress.epoch, progress.globalStep] = [checkpoint.epoch, checkpoint.globalStep];
  const sameRanks = checkpoint.ranks.length === strategy.worldSize;
  restoreLoopState(context, checkpoint.ranks[sameRanks ? strategy.globalRank : 0]!);
  if (!sameRanks && !progress.isLastBatch && (progress.batchesDone > 0 || progress.samplesDone)) {
    warnOnce(
      'WORLD_SIZE_CHANGED',
      `The checkpoint was saved by ${checkpoint.ranks.length} processes and is resumed by ${strategy.worldSize}, so its epoch starts over.`,
    );
    progress.rewindEpoch();
    progress.dataState = undefined;
    logs.discardOpen();
  }
  restoreStates(plugins, checkpoint.plugins);
  restoreStates(callbacks, checkpoint.callbacks);
}

export function restoreOptimizers(
  { optimization }: TrainerContext,
  { optimizerStates, lrSchedulers }: FullCheckpointContents,
): void {
  const { optimizers, schedulers } = optimization;
  if (optimizers.length !== optimizerStates.length || schedulers.length !== lrSchedulers.length) {
    throw new FulgurError(
      'STATE_DICT_MISMATCH',
      `The checkpoint has ${optimizerStates.length} optimizers and ${lrSchedulers.length} schedulers, but ` +
        `configureOptimizers gave ${optimizers.length} and ${schedulers.length}.`,
    );
  }
  optimizers.forEach((optimizer, index) => optimizer.loadStateDict(optimizerStates[index]!));
  schedulers.forEach(({ scheduler }, index) => scheduler.loadStateDict(lrSchedulers[index]!));
  freeEarly(optimizerStates);
}
