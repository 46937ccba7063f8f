// Steps cannot say which of a log's values came before a checkpoint, since several may share one. Counts can.
import type { Logger } from '../logging/logger.js';
import type { TrainerContext } from '../trainer/context.js';

/** How many values of each name a log holds. It is never changed. */
export type LogPosition = ReadonlyMap<string, number>;

export interface SeekableLog {
  tell(): LogPosition;
  /** What the log holds up to `position` is not going to be logged again. */
  seek(position: LogPosition): void;
}

const seekable = new WeakMap<Logger, SeekableLog>();

/** Lets checkpoints record how far a logger's log had got, and lets a resume tell it. */
export const makeSeekable = (logger: Logger, log: SeekableLog): void => void seekable.set(logger, log);

/** Where each logger's log stands, as far as a run resumed from now would not repeat it. */
export class LogPositions {
  readonly #context: TrainerContext;
  #held: (LogPosition | undefined)[] | undefined;

  constructor(context: TrainerContext) {
    this.#context = context;
  }

  get current(): (LogPosition | undefined)[] {
    return this.#held ?? this.#context.loggers.map((logger) => seekable.get(logger)?.tell());
  }

  /** Keeps the positions where they are, during work that a resumed run would do again. */
  hold(positions = this.current): void {
    this.#held = positions;
  }

  release(): void {
    this.#held = undefined;
  }

  /** Gives the loggers a checkpoint's positions. Call it after the hooks that every `fit` raises anew. */
  seek(): void {
    for (const [index, position] of this.#held?.entries() ?? [])
      if (position) seekable.get(this.#context.loggers[index]!)?.seek(position);
    this.release();
  }
}
