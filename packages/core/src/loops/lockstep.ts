// Keeps the ranks of a job at the same place in the loops. In one process it does nothing.
import { suspendMetricUpdates, type FedBatch } from '@fulgur/nn';
import { FulgurError, messageOf, TensorOwner } from '@fulgur/runtime';
import { findMethod } from '../hooks/methods.js';
import type { TrainerContext } from '../trainer/context.js';

// These are exchanged around every batch, so each is packed into one number.
const VOTE = { stop: 1, SIGINT: 2, SIGTERM: 4, unsynced: 8, abort: 16 };
const OFFER = { hasBatch: 1, isLast: 2, perSample: 4 };

const offerOf = (fed: FedBatch<unknown> | undefined): number =>
  fed ? OFFER.hasBatch + (fed.isLast ? OFFER.isLast : 0) + (fed.indices?.length ?? 0) * OFFER.perSample : 0;

/** Each rank's say in the mean: its samples where all know theirs, else one for a batch and none for no batch. */
function sharesOf(offers: readonly number[]): number[] {
  const samples = offers.map((offer) => Math.floor(offer / OFFER.perSample));
  return offers.every((offer, rank) => !offer || samples[rank]) ? samples : offers.map(Math.sign);
}

export class Lockstep {
  readonly #context: TrainerContext;
  #agreedToStop = false;
  #loan: TensorOwner | undefined;
  #resumeMetrics: (() => void) | undefined;

  constructor(context: TrainerContext) {
    this.#context = context;
  }

  get #alone(): boolean {
    return this.#context.strategy.worldSize === 1;
  }

  /** `trainer.shouldStop` as of the last vote, since one rank may have set it since. */
  get shouldStop(): boolean {
    return this.#alone ? this.#context.trainer.shouldStop : this.#agreedToStop;
  }

  /** A stop or a signal on any rank holds for all, so that they leave the loop at the same step. */
  vote(): void {
    if (this.#alone) return;
    const { strategy, trainer, signals, logs } = this.#context;
    const own =
      (trainer.shouldStop ? VOTE.stop : 0) |
      (signals.received ? VOTE[signals.received] : 0) |
      (logs.hasUnsynced ? VOTE.unsynced : 0);
    const votes = strategy.allGather(own, 'the vote on stopping').reduce((a, b) => a | b);
    trainer.shouldStop = this.#agreedToStop = (votes & VOTE.stop) !== 0;
    signals.received = (['SIGINT', 'SIGTERM', 'abort'] as const).find((signal) => votes & VOTE[signal]);
    if (votes & VOTE.unsynced) logs.syncStep();
  }

  /**
   * Turns this rank's next training batch, or the lack of one, into the job's. A rank that has run out stands in with
   * a copy of another's batch: it raises the same hooks, but adds no gradient, logged value or metric update.
   */
  beginBatch(own: FedBatch<unknown> | undefined): FedBatch<unknown> | undefined {
    if (this.#alone) return own;
    const { strategy } = this.#context;
    const offers = strategy.allGather(offerOf(own), 'the start of a training batch');
    const lender = offers.findIndex(Boolean);
    if (lender < 0) return undefined;
    const borrowed = offers.includes(0) ? this.#lend(own?.batch, lender) : undefined;
    const shares = sharesOf(offers);
    strategy.batchWeight = (shares[strategy.globalRank]! * shares.length) / shares.reduce((a, b) => a + b);
    const isLast = offers.every((offer) => !offer || offer & OFFER.isLast);
    if (own) return { ...own, isLast };
    this.#resumeMetrics = suspendMetricUpdates();
    return { batch: borrowed, isLast, indices: [] };
  }

  /** A -1 from `onTrainBatchStart` on any rank ends the epoch for all. */
  agreeOnSkipping(own: boolean): boolean {
    const { module, strategy } = this.#context;
    if (this.#alone || !findMethod(module, 'onTrainBatchStart')) return own;
    return strategy.allGather(Number(own), 'onTrainBatchStart').includes(1);
  }

  endBatch(): void {
    this.#context.strategy.batchWeight = 1;
    this.#resumeMetrics?.();
    this.#loan?.release();
    this.#resumeMetrics = this.#loan = undefined;
  }

  #lend(batch: unknown, lender: number): unknown {
    this.#loan = new TensorOwner();
    try {
      return this.#loan.run(() => this.#context.strategy.broadcast(batch, lender));
    } catch (cause) {
      if (!(cause instanceof FulgurError && cause.code === 'CHECKPOINT_UNSUPPORTED_VALUE')) throw cause;
      throw new FulgurError(
        'INVALID_DATA_SOURCE',
        'A rank has run out of batches and needs a copy of this one to stay in step, but it is not plain data. Make it ' +
          `so, or give the ranks equally many batches with dropLast or limitTrainBatches. ${messageOf(cause)}`,
        { cause },
      );
    }
  }
}
