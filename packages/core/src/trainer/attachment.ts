// The context of a Trainer, and of its module and data module. It is kept outside them, not among their fields.
import type { TrainerContext } from './context.js';

const contexts = new WeakMap<object, TrainerContext>();

export function attach(member: object, context: TrainerContext): void {
  contexts.set(member, context);
}

export function contextOf(member: object): TrainerContext | undefined {
  return contexts.get(member);
}

/** Returns the function that gives `member` back to the Trainer that it has now, or to none. */
export function captureAttachment(member: object): () => void {
  const context = contexts.get(member);
  return () => void (context ? contexts.set(member, context) : contexts.delete(member));
}

const trials = new WeakSet<object>();

/** A trial's Trainer leaves out the module's callbacks and schedulers, and saves nothing when it is interrupted. */
export const markAsTrial = (trainer: object): void => void trials.add(trainer);
export const isTrial = (trainer: object): boolean => trials.has(trainer);
