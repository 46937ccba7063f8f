// The state of a run apart from its weights, its optimizers' tensors and its files. It is small enough to set aside,
// so that a checkpoint can lead back to an earlier moment: the start of a validation, or where an epoch was cut short.
import { copyIfMutable, type SchedulerStateDict } from '@fulgur/nn';
import { alias, isPlainObject, isTensor, mapLeaves } from '@fulgur/runtime';
import { Checkpointer } from '../callback.js';
import { findMethod } from '../hooks/methods.js';
import type { Subscriber } from '../subscriber.js';
import type { TrainerContext } from '../trainer/context.js';
import type { LogPosition } from './log-positions.js';
import { captureLoopState, type LoopState } from './loop-state.js';

/** By `stateKey`. */
export type States = Record<string, object>;

export interface ResumePoint {
  epoch: number;
  globalStep: number;
  loop: LoopState;
  callbacks: States;
  datamodule: object | undefined;
  lrSchedulers: SchedulerStateDict[];
  /** The options of each optimizer's groups, which schedulers change. */
  groupOptions: object[][];
  logPositions: (LogPosition | undefined)[];
}

function stateOf(owner: object): object | undefined {
  const state = findMethod(owner, 'stateDict')?.() as object | undefined;
  return isPlainObject(state) && Object.keys(state).length === 0 ? undefined : state;
}

export function statesOf(subscribers: readonly Subscriber[]): States {
  const states = subscribers.map((subscriber) => [subscriber.stateKey, stateOf(subscriber)] as const);
  return Object.fromEntries(states.filter((entry): entry is [string, object] => entry[1] !== undefined));
}

/** Users' state dicts may hand out what they go on changing. */
function snapshotLeaf(leaf: unknown): unknown {
  if (isTensor(leaf)) return leaf.isDisposed ? leaf : alias(leaf);
  return copyIfMutable(leaf);
}

/** The current scope owns the tensors. */
export function captureResumePoint(context: TrainerContext): ResumePoint {
  const { progress, callbacks, datamodule, optimization } = context;
  const point: ResumePoint = {
    epoch: progress.epoch,
    globalStep: progress.globalStep,
    loop: captureLoopState(context),
    callbacks: statesOf(callbacks.filter((callback) => !(callback instanceof Checkpointer))),
    datamodule: datamodule && stateOf(datamodule),
    lrSchedulers: optimization.schedulers.map(({ scheduler }) => scheduler.stateDict()),
    groupOptions: optimization.optimizers.map(({ paramGroups }) => paramGroups.map(({ params: _, ...rest }) => rest)),
    logPositions: context.books.logPositions.current,
  };
  return mapLeaves(point, snapshotLeaf) as ResumePoint;
}
