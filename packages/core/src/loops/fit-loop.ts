// The lifecycle of `fit`. It asks the bookkeeper what is due and tells it what is done, so it can start anywhere.
import type { FedBatch, Module } from '@fulgur/nn';
import { isPromiseLike, TensorOwner, warnOnce } from '@fulgur/runtime';
import type { TrainerContext } from '../trainer/context.js';
import { batchTransfer } from './batch-scope.js';
import { EvaluationLoop } from './evaluation-loop.js';
import { reloadFitDataIfDue } from './fit-data.js';
import { checkSchedules } from './schedule-check.js';
import { isFinished } from './stopping.js';

async function withOwner(run: (owner: TensorOwner) => Promise<void>): Promise<void> {
  const owner = new TensorOwner();
  try {
    await run(owner);
  } finally {
    owner.release();
  }
}

/** `fit` keeps the modes that it finds, and a pretrained model arrives in evaluation mode. */
function warnOfEvalMode(module: Module): void {
  const inEval = module.namedModules().filter(([, { training }]) => !training);
  if (inEval.length === 0) return;
  const [name] = inEval[0]!;
  warnOnce(
    'MODULES_IN_EVAL_MODE',
    `Training starts with ${inEval.length} of ${module.constructor.name}'s modules in evaluation mode, ` +
      `${name ? `from '${name}' on` : 'itself included'}, so their dropout is off and their batch norm keeps its ` +
      'statistics. Unless that is meant, call train() on them once they are built.',
  );
}

export class FitLoop {
  readonly #context: TrainerContext;
  readonly #transfer: ReturnType<typeof batchTransfer>;
  readonly #firstEpoch: number;

  constructor(context: TrainerContext) {
    this.#context = context;
    this.#transfer = batchTransfer(context);
    this.#firstEpoch = context.progress.epoch;
  }

  async run(): Promise<void> {
    const { bus, books, lockstep, state } = this.#context;
    if (!books.resumed) await this.#sanityCheck();
    const reason = books.reasonNotToTrain();
    if (reason) return this.#context.notify(`Nothing to train: ${reason}.`);
    checkSchedules(this.#context);
    warnOfEvalMode(this.#context.module);
    state.stage = 'train';
    books.startClock();
    await bus.raise('onTrainStart');
    books.logPositions.seek();
    lockstep.vote();
    while (books.inEpoch || !isFinished(this.#context)) await this.#runEpoch();
    await bus.raise('onTrainEnd');
  }

  async #sanityCheck(): Promise<void> {
    const { bus, logs, state, feeds, settings, progress } = this.#context;
    const sanityBatches = settings.numSanityValSteps;
    // An iterator that can be read once is saved for the real validation.
    if (feeds.validation.length === 0 || sanityBatches === 0 || feeds.validation.some(({ batches }) => batches.oneShot))
      return;
    state.stage = 'sanity_check';
    await bus.raise('onSanityCheckStart');
    const run = { feeds: feeds.validation, seed: progress.seed, streamKey: -1, steps: [], sanityBatches };
    await new EvaluationLoop(this.#context, { kind: 'validation', ...run }).run();
    await bus.raise('onSanityCheckEnd');
    logs.clear();
  }

  async #runEpoch(): Promise<void> {
    const { books, trainingHooks } = this.#context;
    if (!books.inEpoch) await reloadFitDataIfDue(this.#context, this.#firstEpoch);
    await withOwner(async (owner) => {
      if (books.isDue('epochStart')) {
        await owner.run(() => trainingHooks.raise('onTrainEpochStart'));
        books.epochStarted();
      }
      if (books.isDue('batches')) {
        await books.withTrainingData(() => this.#runBatches());
        owner.run(() => books.batchesEnded());
      }
      await owner.run(() => this.#endEpoch());
    });
  }

  async #runBatches(): Promise<void> {
    const { books, progress } = this.#context;
    for (let mayHaveNoRest = books.resumed && !progress.isLastBatch; ; mayHaveNoRest = false) {
      if (books.isDue('afterBatch')) await this.#afterBatch();
      const fed = await books.nextBatch();
      if (!fed && mayHaveNoRest && progress.isLastBatch) await this.#makeUpForLastBatch();
      if (!fed) return;
      await books.withinBatch((owner) => this.#runBatch(fed, owner));
    }
  }

  /** A new batch size or limit has left the epoch no batch, so the one before the checkpoint was its last. */
  async #makeUpForLastBatch(): Promise<void> {
    const { books, optimization, progress, settings } = this.#context;
    optimization.stepSchedulers('epoch', progress.epoch + 1, false);
    if (settings.valCheckInterval !== undefined) return;
    books.stepLogged();
    if (books.isDue('validation')) await this.#validate();
    progress.phase = 'betweenBatches';
  }

  async #runBatch(fed: FedBatch<unknown>, owner: TensorOwner): Promise<void> {
    const { books, trainingHooks, logs, progress, optimization } = this.#context;
    const batchIdx = progress.batchesDone;
    const transferred = this.#transfer(fed.batch, 0);
    const batch = isPromiseLike(transferred) ? await transferred : transferred;
    logs.training.batch = batch;
    this.#context.batchIndices = fed.indices;
    books.takeInHand(fed);

    const skipped = await trainingHooks.raiseBatchStart(batch, batchIdx);
    if (skipped) books.makeBatchTheLast();
    const outputs = skipped ? undefined : optimization.runBatch(batch, batchIdx, owner);
    books.stepDone();
    if (!progress.accumulating && !progress.stepSkipped) optimization.stepSchedulers('step', batchIdx + 1, false);
    if (progress.isLastBatch) optimization.stepSchedulers('epoch', progress.epoch + 1, false);
    if (!outputs) return;
    books.readClock();
    await trainingHooks.raiseBatchEnd(outputs, batch, batchIdx);
  }

  async #afterBatch(): Promise<void> {
    const { books, logs, progress, optimization } = this.#context;
    if (books.isDue('stepLogs')) {
      if (this.#logsThisStep) await logs.send(logs.training.read('logger', 'step'), progress.loggerStep);
      books.stepLogged();
    }
    if (books.isDue('validation')) await this.#validate();
    if (!progress.accumulating && !progress.stepSkipped)
      optimization.stepSchedulers('step', progress.batchesDone, true);
    books.batchDone();
  }

  get #logsThisStep(): boolean {
    const { logs, progress, settings, module, trainer } = this.#context;
    const every = settings.logEveryNSteps;
    const stepped = !progress.accumulating || !module.automaticOptimization;
    return stepped && every > 0 && ((progress.loggerStep + 1) % every === 0 || trainer.shouldStop) && logs.hasReaders;
  }

  async #validate(): Promise<void> {
    const { books, trainingHooks, state } = this.#context;
    state.stage = 'validate';
    try {
      if (books.isDue('validationBatches')) await books.withinValidation((validated) => this.#runValidation(validated));
      else await withOwner((owner) => owner.run(() => trainingHooks.raise('onValidationEnd')));
    } finally {
      state.stage = 'train';
    }
  }

  async #runValidation(validated: () => void): Promise<void> {
    const { bus, trainingHooks, progress, feeds } = this.#context;
    if (!progress.accumulating) await bus.raise('onValidationModelZeroGrad');
    await new EvaluationLoop(this.#context, {
      kind: 'validation',
      feeds: feeds.validation,
      seed: progress.seed,
      streamKey: progress.totalBatchesDone,
      steps: progress.validationSteps,
      raiseEnd: () => {
        validated();
        return trainingHooks.raise('onValidationEnd');
      },
    }).run();
  }

  async #endEpoch(): Promise<void> {
    const { books, trainingHooks, progress, logs, optimization } = this.#context;
    await trainingHooks.raise('onTrainEpochEnd');
    if (progress.isLastBatch) optimization.stepSchedulers('epoch', progress.epoch + 1, true);
    if (logs.hasReaders) await logs.send(logs.training.read('logger', 'epoch'), progress.loggerStep - 1);
    books.epochDone();
  }
}
