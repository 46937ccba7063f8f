/**
 * Where in its epoch the fit loop is. A phase named after a hook lasts from the moment the hook is raised until the
 * work that follows it is done, so a run resumed in that phase does what was still due.
 */
export type Phase =
  | 'betweenEpochs'
  | 'onTrainEpochStart'
  | 'betweenBatches'
  | 'onTrainBatchEnd'
  | 'validation'
  | 'onValidationEnd'
  | 'onTrainEpochEnd';

/** The position of the fit loop. It is plain data, and checkpoints hold it as it is. */
export class FitProgress {
  epoch = 0;
  /** Optimizer steps taken. */
  globalStep = 0;
  /** Batches that ended an accumulation group. Loggers use it as their step. */
  loggerStep = 0;
  /** Batches done in this epoch, and in all epochs. */
  batchesDone = 0;
  totalBatchesDone = 0;
  /** How far this epoch is into a `DataLoader`'s order. Older checkpoints, and other sources, have only batches. */
  samplesDone: number | undefined;
  /** The length of this epoch's data, in samples where `samplesDone` is known and else in batches. */
  dataLength: number | undefined;
  /** Of the last batch that was done. */
  isLastBatch = false;
  accumulating = false;
  stepSkipped = false;

  phase: Phase = 'betweenEpochs';
  /** The subscribers that have had their turn in the phase's hook. */
  served: string[] = [];

  /** Validation batches seen, by loader: the step of values logged per validation batch. */
  validationSteps: number[] = [];
  /** Time spent training, and its value at the end of the last validation. */
  seconds = 0;
  secondsAtValidation = 0;
  /** By scheduler: whether the run's limits kept within its schedule. Older checkpoints do not say. */
  schedulesFit: boolean[] | undefined;
  /** Every random stream of the run derives from it. */
  seed = 0;
  /** The state of a training stream that has `stateDict`, where the next pass must start from it. */
  dataState: unknown;

  rewindEpoch(): void {
    this.batchesDone = 0;
    this.samplesDone = this.dataLength = undefined;
    this.isLastBatch = this.accumulating = false;
    this.phase = 'betweenEpochs';
    this.served = [];
  }
}
