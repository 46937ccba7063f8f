import { toHost } from '@fulgur/nn';
import { scoped, TensorOwner } from '@fulgur/runtime';
import type { TrainerContext } from '../trainer/context.js';
import { captureResumePoint, type ResumePoint } from './resume-point.js';

/** Where a checkpoint taken now leads back to, if that is not the present. */
export class Bookmark {
  readonly #context: TrainerContext;
  /** In JavaScript memory, since it outlives the run. */
  #pinned: ResumePoint | undefined;
  #startOfWork: ResumePoint | undefined;

  constructor(context: TrainerContext) {
    this.#context = context;
  }

  get point(): ResumePoint | undefined {
    return this.#pinned ?? this.#startOfWork;
  }

  /** Makes checkpoints lead back to this moment, unless they already lead to an earlier one. */
  pin(): void {
    this.#pinned ??= scoped(() => toHost(this.#startOfWork ?? captureResumePoint(this.#context)));
  }

  unpin(): void {
    this.#pinned = undefined;
  }

  /** Makes checkpoints lead back to the start of `work` until it calls `done`, or for good if it fails before that. */
  async redoIfCutShort(work: (done: () => void) => Promise<void>): Promise<void> {
    const owner = new TensorOwner();
    const done = (): void => void (this.#startOfWork = undefined);
    try {
      if (!this.#pinned) this.#startOfWork = owner.run(() => captureResumePoint(this.#context));
      await work(done);
    } catch (error) {
      if (this.#startOfWork) this.pin();
      throw error;
    } finally {
      done();
      owner.release();
    }
  }
}
