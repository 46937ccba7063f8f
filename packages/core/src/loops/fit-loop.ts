// The epochs and batches of `fit`. All that it remembers is in `progress`, so it can start from any saved position.
import { toHost, type BatchCursor, type FedBatch } from '@fulgur/nn';
import { isPromiseLike, RandomStream, scoped, TensorOwner } from '@fulgur/runtime';
import { captureResumePoint, pinResumePoint } from '../checkpoint/resume-point.js';
import type { TrainerContext } from '../trainer/context.js';
import { secondsIn } from '../trainer/duration.js';
import { batchTransfer, inBatchScope } from './batch-scope.js';
import { EvaluationLoop } from './evaluation-loop.js';
import { emptyLoaderError, type Feed } from './feeds.js';
import { loadFitData } from './fit-data.js';
import { raiseBatchEnd, raiseResumable } from './resumable-hooks.js';
import { isValidationDue } from './validation-schedule.js';

export class FitLoop {
  readonly #context: TrainerContext;
  readonly #transfer: ReturnType<typeof batchTransfer>;
  /** When training would have begun, had it never been interrupted. */
  #clockStart = 0;
  readonly #loadedAtEpoch: number;

  constructor(context: TrainerContext) {
    this.#context = context;
    this.#transfer = batchTransfer(context);
    this.#loadedAtEpoch = context.progress.epoch;
  }

  async run(): Promise<void> {
    const { bus, progress, state, feeds } = this.#context;
    if (!this.#context.resumed) await this.#sanityCheck();
    const limit = feeds.train.length === 0 ? 'limitTrainBatches is 0' : this.#limitReached();
    if (limit && this.#nothingDue) return this.#context.notify(`Nothing to train: ${limit}.`);
    state.stage = 'train';
    this.#clockStart = performance.now() - progress.seconds * 1000;
    if (this.#context.resumed) this.#stopIfTimeIsUp();
    await bus.raise('onTrainStart');
    this.#context.lockstep.vote();
    while (progress.phase !== 'betweenEpochs' || !(this.#limitReached() || this.#stopping)) await this.#runEpoch();
    await bus.raise('onTrainEnd');
  }

  get #train(): Feed {
    return this.#context.feeds.train[0]!;
  }

  get #nothingDue(): boolean {
    const { progress, feeds } = this.#context;
    const withinEpoch = progress.phase === 'betweenBatches' && !progress.isLastBatch;
    return feeds.train.length === 0 || progress.phase === 'betweenEpochs' || withinEpoch;
  }

  #limitReached(): string | undefined {
    const { maxEpochs, maxSteps } = this.#context.settings;
    const { epoch, globalStep } = this.#context.progress;
    if (maxSteps !== -1 && globalStep >= maxSteps) return `maxSteps is ${maxSteps} and ${globalStep} steps are done`;
    return maxEpochs !== -1 && epoch >= maxEpochs
      ? `maxEpochs is ${maxEpochs} and ${epoch} epochs are done`
      : undefined;
  }

  /** Whether a stop was asked for and the minimums allow it. */
  get #stopping(): boolean {
    const { settings, progress, lockstep } = this.#context;
    return lockstep.shouldStop && progress.epoch >= settings.minEpochs && progress.globalStep >= settings.minSteps;
  }

  async #sanityCheck(): Promise<void> {
    const { bus, logs, state, feeds, settings, progress } = this.#context;
    // An iterator that can be read once is saved for the real validation.
    if (
      feeds.validation.length === 0 ||
      settings.numSanityValSteps === 0 ||
      feeds.validation.some(({ batches }) => batches.oneShot)
    )
      return;
    state.stage = 'sanity_check';
    await bus.raise('onSanityCheckStart');
    const run = {
      feeds: feeds.validation,
      seed: progress.seed,
      streamKey: -1,
      steps: [],
      sanityBatches: settings.numSanityValSteps,
    };
    await new EvaluationLoop(this.#context, { kind: 'validation', ...run }).run();
    await bus.raise('onSanityCheckEnd');
    logs.clear();
  }

  async #runEpoch(): Promise<void> {
    const { progress, settings } = this.#context;
    const every = settings.reloadDataloadersEveryNEpochs;
    if (every > 0 && progress.epoch % every === 0 && progress.phase === 'betweenEpochs') {
      progress.dataState = undefined;
      if (progress.epoch !== this.#loadedAtEpoch) await loadFitData(this.#context);
    }
    const owner = new TensorOwner();
    try {
      if (progress.phase === 'betweenEpochs' || progress.phase === 'onTrainEpochStart') {
        await owner.run(() => raiseResumable(this.#context, 'onTrainEpochStart'));
        progress.phase = 'betweenBatches';
        this.#agree();
      }
      if (progress.phase !== 'onTrainEpochEnd') await this.#runBatches();
      await owner.run(() => this.#endEpoch());
    } finally {
      owner.release();
    }
  }

  async #runBatches(): Promise<void> {
    const context = this.#context;
    const { progress, bus, strategy, lockstep } = context;
    const { name, batches, limit } = this.#train;
    const cursor = batches.open({
      epoch: progress.epoch,
      seed: progress.seed,
      start: progress.batchesDone,
      state: progress.dataState,
    });
    try {
      this.#notePosition(cursor);
      await this.#followBatch();
      while (!progress.isLastBatch && !this.#limitReached() && !this.#stopping) {
        const own = progress.batchesDone < limit ? await bus.watchers.watch(name, () => cursor.next()) : undefined;
        const fed = lockstep.beginBatch(own);
        if (!fed && progress.batchesDone === 0) throw emptyLoaderError(name);
        progress.isLastBatch = !fed;
        if (!fed) return this.#notePosition(cursor);
        const stream = new RandomStream(progress.seed, strategy.globalRank, 'train', progress.totalBatchesDone);
        await inBatchScope(stream, (owner) => this.#runBatch(fed, cursor, owner));
        lockstep.endBatch();
        this.#agree();
        await this.#followBatch();
      }
    } finally {
      lockstep.endBatch();
      await cursor.close();
    }
  }

  /** The cursor moves on before a batch is done, so a checkpoint cannot ask it. */
  #notePosition(cursor: BatchCursor<unknown>): void {
    this.#context.progress.dataState = scoped(() => toHost(cursor.stateDict()));
  }

  async #runBatch(fed: FedBatch<unknown>, cursor: BatchCursor<unknown>, owner: TensorOwner): Promise<void> {
    const context = this.#context;
    const { bus, logs, progress, settings, optimization, strategy } = context;
    const batchIdx = progress.batchesDone;
    const transferred = this.#transfer(fed.batch, 0);
    const batch = isPromiseLike(transferred) ? await transferred : transferred;
    logs.training.batch = batch;
    context.batchIndices = fed.indices;
    context.skipRestOfEpoch = false;
    context.resumePoint = undefined;
    context.beforeBatch = { isLastBatch: false, accumulating: progress.accumulating };
    progress.isLastBatch = fed.isLast || batchIdx + 1 >= this.#train.limit;
    progress.accumulating = !progress.isLastBatch && (batchIdx + 1) % settings.accumulateGradBatches !== 0;

    await bus.raise('onTrainBatchStart', batch, batchIdx);
    context.lockstep.agreeOnSkipping();
    if (context.skipRestOfEpoch) [progress.isLastBatch, progress.accumulating] = [true, false];
    const outputs = context.skipRestOfEpoch ? undefined : optimization.runBatch(batch, batchIdx, owner);
    logs.syncStep();
    progress.batchesDone++;
    progress.totalBatchesDone++;
    context.beforeBatch = undefined;
    this.#notePosition(cursor);
    progress.stepSkipped = strategy.precision.lastStepSkipped;
    if (!progress.accumulating && !progress.stepSkipped) optimization.stepSchedulers('step', batchIdx + 1, false);
    if (progress.isLastBatch) optimization.stepSchedulers('epoch', progress.epoch + 1, false);
    if (!outputs) return;

    progress.phase = 'onTrainBatchEnd';
    progress.seconds = (performance.now() - this.#clockStart) / 1000;
    this.#stopIfTimeIsUp();
    await raiseBatchEnd(context, outputs, batch, batchIdx);
  }

  /** Does what is due after a batch: logging, validation, and the schedulers that wait for validation. */
  async #followBatch(): Promise<void> {
    const { progress, logs, settings, optimization, module, trainer, feeds } = this.#context;
    if (progress.phase === 'betweenBatches') return;
    if (progress.phase === 'onTrainBatchEnd') {
      const stepped = !progress.accumulating || !module.automaticOptimization;
      const due =
        settings.logEveryNSteps > 0 &&
        ((progress.loggerStep + 1) % settings.logEveryNSteps === 0 || trainer.shouldStop);
      if (stepped && due && logs.hasReaders) await logs.send(logs.training.read('logger', 'step'), progress.loggerStep);
      if (feeds.validation.length > 0 && this.#validatesNow()) progress.phase = 'validation';
    }
    if (progress.phase !== 'onTrainBatchEnd') await this.#validate();
    if (!progress.accumulating) {
      if (!progress.stepSkipped) optimization.stepSchedulers('step', progress.batchesDone, true);
      progress.loggerStep++;
    }
    const validated = progress.phase !== 'onTrainBatchEnd';
    progress.phase = 'betweenBatches';
    if (validated) this.#agree();
  }

  #validatesNow(): boolean {
    if (isValidationDue(this.#context, this.#train, false)) return true;
    if (!this.#stopping || !isValidationDue(this.#context, this.#train, true)) return false;
    // A run that went on would not validate here, so neither must one that is resumed to go on.
    pinResumePoint(this.#context);
    return true;
  }

  async #validate(): Promise<void> {
    const context = this.#context;
    const { bus, logs, progress, state, feeds, resumePoint } = context;
    const raiseEnd = (): Promise<void> => raiseResumable(context, 'onValidationEnd');
    const owner = new TensorOwner();
    state.stage = 'validate';
    try {
      if (progress.phase === 'onValidationEnd') return await owner.run(raiseEnd);
      // A validation that is cut short is redone whole.
      context.resumePoint ??= owner.run(() => captureResumePoint(context));
      if (!progress.accumulating) await bus.raise('onValidationModelZeroGrad');
      const steps = progress.validationSteps;
      const run = { feeds: feeds.validation, seed: progress.seed, streamKey: progress.totalBatchesDone, steps };
      const finish = (): Promise<void> => {
        context.resumePoint = resumePoint;
        logs.remember(logs.evaluation);
        progress.secondsAtValidation = (performance.now() - this.#clockStart) / 1000;
        return raiseEnd();
      };
      await new EvaluationLoop(context, { kind: 'validation', ...run, raiseEnd: finish }).run();
    } catch (error) {
      context.resumePoint = toHost(context.resumePoint);
      throw error;
    } finally {
      owner.release();
      state.stage = 'train';
    }
  }

  async #endEpoch(): Promise<void> {
    const context = this.#context;
    const { progress, logs, optimization } = context;
    if (progress.phase !== 'onTrainEpochEnd') {
      // Lightning's hooks end an epoch that a limit cut short. A checkpoint must still lead back into it.
      if (!progress.isLastBatch) pinResumePoint(context);
      logs.endBatches(logs.training);
    }
    await raiseResumable(this.#context, 'onTrainEpochEnd');
    if (progress.isLastBatch) optimization.stepSchedulers('epoch', progress.epoch + 1, true);
    if (logs.hasReaders) await logs.send(logs.training.read('logger', 'epoch'), progress.loggerStep - 1);
    logs.retire(logs.training);
    progress.epoch++;
    progress.rewindEpoch();
    this.#agree();
    if (!this.#limitReached() && !this.#stopping) context.resumePoint = undefined;
  }

  #stopIfTimeIsUp(): void {
    const { settings, progress, trainer } = this.#context;
    if (settings.maxTime !== undefined && progress.seconds >= secondsIn(settings.maxTime)) trainer.shouldStop = true;
  }

  #agree(): void {
    this.#context.lockstep.vote();
    this.#context.signals.throwIfReceived();
  }
}
