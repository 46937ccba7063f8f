// A run's optimizers and schedulers, and what one training batch does with them.
import type { BackwardOptions, Optimizer } from '@fulgur/nn';
import {
  checkLoss,
  checkOptions,
  checkValue,
  describeValue,
  detach,
  enableGrad,
  FulgurError,
  isPlainObject,
  isTensor,
  noGrad,
  parkGrad,
  rules,
  warnOnce,
  type TensorOwner,
  type tf,
} from '@fulgur/runtime';
import { findMethod } from '../hooks/methods.js';
import type { GradientClipOptions, TrainingOutputs } from '../hooks/module-hooks.js';
import type { LightningModule } from '../lightning-module.js';
import { callStep } from '../loops/step-methods.js';
import type { StepClosure } from '../plugins/precision.js';
import { isTrial } from '../trainer/attachment.js';
import type { TrainerContext } from '../trainer/context.js';
import { originalOf } from '../wrap.js';
import { AnomalyGuard } from './anomaly-guard.js';
import { parseOptimizers, type LRSchedulerConfig } from './configure-optimizers.js';
import { StepDriver, wrapOptimizer } from './step-driver.js';

export const CLIP_RULES = {
  gradientClipVal: rules.nonNegative,
  gradientClipAlgorithm: rules.oneOf('norm', 'value', 'agc'),
};

function outputsOf(result: unknown, module: LightningModule): TrainingOutputs {
  const automatic = module.automaticOptimization;
  if (result === undefined && automatic) {
    warnOnce(
      'NO_LOSS_RETURNED',
      `${module.constructor.name}.trainingStep returned nothing, so the batch is skipped. Return the loss, or null to ` +
        'skip a batch on purpose.',
    );
  }
  if (result === undefined || result === null) return {};
  if (isTensor(result)) return { loss: result };
  if (isPlainObject(result) && (!automatic || result.loss !== undefined)) return { ...result };
  throw new FulgurError(
    'INVALID_LOSS',
    `trainingStep must return a loss tensor, a record with a \`loss\`, or nothing, not ${describeValue(result)}.`,
  );
}

export class Optimization {
  optimizers: Optimizer[] = [];
  schedulers: LRSchedulerConfig[] = [];
  /** What the module's `optimizers()` gives. */
  drivenOptimizers: Optimizer[] = [];

  readonly #context: TrainerContext;
  readonly #driver: StepDriver;
  #anomalies: AnomalyGuard | undefined;

  constructor(context: TrainerContext) {
    this.#context = context;
    this.#driver = new StepDriver(context.bus, context.strategy);
  }

  async configure(): Promise<void> {
    const { module, strategy, settings } = this.#context;
    const configured = parseOptimizers(
      await findMethod(module, 'configureOptimizers')?.(),
      module.automaticOptimization,
    );
    const schedulers = configured.schedulers.map(({ scheduler }) => scheduler);
    const [, optimizers, connected] = strategy.precision.connect(module, configured.optimizers, schedulers);
    this.optimizers = optimizers;
    this.schedulers = configured.schedulers.map((config, index) => ({
      ...config,
      scheduler: connected[index] ?? config.scheduler,
    }));
    this.drivenOptimizers = optimizers.map((optimizer) =>
      wrapOptimizer(optimizer, { step: (closure) => this.#step(optimizer, closure) }),
    );
    this.#anomalies = settings.detectAnomaly ? new AnomalyGuard(module, strategy.precision) : undefined;
    this.#driver.inspectGradients = (optimizer) => this.#anomalies?.checkGradients(optimizer);
  }

  /** Runs `trainingStep` and what follows from it. The outputs' tensors go to `owner`. */
  runBatch(batch: unknown, batchIdx: number, owner: TensorOwner): TrainingOutputs {
    const { module, strategy } = this.#context;
    const run = (): TrainingOutputs =>
      module.automaticOptimization
        ? this.#runAutomatic(batch, batchIdx, owner)
        : enableGrad(() => outputsOf(callStep(this.#context, 'train', batch, batchIdx), module));
    return strategy.stepContext('train', this.#anomalies ? () => this.#anomalies!.trace(run) : run);
  }

  manualBackward(loss: tf.Tensor, options: BackwardOptions): void {
    this.#anomalies?.checkLoss(loss);
    // Only the optimizer's step shows that a group of backward passes is over.
    this.#context.strategy.noBackwardSync(() => this.#driver.backward(loss, options));
  }

  clipGradients(given: Optimizer, options: GradientClipOptions): void {
    checkOptions('clipGradients', options, CLIP_RULES);
    const { settings, strategy } = this.#context;
    const { gradientClipVal = settings.gradientClipVal, gradientClipAlgorithm = settings.gradientClipAlgorithm } =
      options;
    const optimizer = originalOf(given);
    this.#driver.withFinalGradients(optimizer, () =>
      strategy.precision.clipGradients(optimizer, gradientClipVal, gradientClipAlgorithm),
    );
  }

  /** Steps the schedulers that are due after `count` of their intervals. */
  stepSchedulers(interval: 'step' | 'epoch', count: number, onPlateau: boolean): void {
    const { module, bus } = this.#context;
    if (!module.automaticOptimization || isTrial(this.#context.trainer)) return;
    for (const config of this.schedulers) {
      if (config.interval !== interval || config.reduceOnPlateau !== onPlateau || count % config.frequency !== 0)
        continue;
      const metric = onPlateau ? this.#monitored(config) : undefined;
      if (onPlateau && metric === undefined) continue;
      const custom = findMethod(module, 'lrSchedulerStep');
      if (custom) bus.within('lrSchedulerStep', () => custom(config.scheduler, metric));
      else config.scheduler.step(metric);
    }
  }

  /** Leaves no live tensor behind. Gradients and optimizer state come back when they are next used. */
  park(): void {
    const { module } = this.#context;
    module.untoggleOptimizer();
    for (const optimizer of this.optimizers) {
      optimizer.park();
      optimizer.parameters().forEach(parkGrad);
    }
    module.parameters().forEach(parkGrad);
  }

  #runAutomatic(batch: unknown, batchIdx: number, owner: TensorOwner): TrainingOutputs {
    const { module, bus, books, strategy, progress, settings } = this.#context;
    const optimizer = this.optimizers[0]!;
    const groupSize = settings.accumulateGradBatches;
    let outputs: TrainingOutputs | undefined;

    const computeGradients: StepClosure = () =>
      enableGrad(() => {
        outputs = outputsOf(callStep(this.#context, 'train', batch, batchIdx), module);
        if (!progress.accumulating) this.#zeroGrad(optimizer, batchIdx);
        if (outputs.loss === undefined) return undefined;
        checkLoss(outputs.loss);
        this.#anomalies?.checkLoss(outputs.loss);
        const loss = groupSize === 1 ? outputs.loss : outputs.loss.div(groupSize);
        this.#driver.backward(loss, { optimizer, lossFactor: 1 / groupSize });
        outputs.loss = detach(loss);
        owner.adopt(outputs);
        return outputs.loss;
      });

    const custom = findMethod(module, 'optimizerStep');
    if (books.batch.accumulating) strategy.noBackwardSync(computeGradients);
    else if (!custom) this.#step(optimizer, computeGradients);
    else
      bus.within('optimizerStep', () => custom(progress.epoch, batchIdx, this.drivenOptimizers[0], computeGradients));
    if (outputs) return outputs;
    throw new FulgurError(
      'CLOSURE_NOT_CALLED',
      "trainingStep never ran. An override of optimizerStep, or of an optimizer's step, must call the closure it is given.",
    );
  }

  #zeroGrad(optimizer: Optimizer, batchIdx: number): void {
    const { module, bus, progress } = this.#context;
    noGrad(() => {
      bus.raiseSync('onBeforeZeroGrad', optimizer);
      const custom = findMethod(module, 'optimizerZeroGrad');
      if (custom) bus.within('optimizerZeroGrad', () => custom(progress.epoch, batchIdx, optimizer));
      else optimizer.zeroGrad();
    });
  }

  #step(optimizer: Optimizer, closure: StepClosure | undefined): tf.Tensor | undefined {
    if (closure !== undefined) checkValue('step', 'the closure', closure, rules.function);
    const { module, settings, progress } = this.#context;
    const { gradientClipVal, gradientClipAlgorithm } = settings;
    const clipping = module.automaticOptimization ? { gradientClipVal, gradientClipAlgorithm } : undefined;
    const loss = this.#driver.optimizerStep(optimizer, closure, clipping);
    this.#anomalies?.checkParameters(optimizer);
    progress.globalStep++;
    return loss;
  }

  #monitored({ scheduler, monitor = '', strict }: LRSchedulerConfig): number | undefined {
    const { logs, strategy } = this.#context;
    const metrics = logs.callbackMetrics();
    // Ranks that saw different values would end with different learning rates.
    const value = strategy.broadcast(metrics[monitor]);
    if (value !== undefined) return value;
    const message =
      `${scheduler.constructor.name} monitors '${monitor}', which has not been logged. ` +
      `These have: ${Object.keys(metrics).join(', ') || 'none'}.`;
    if (strict) throw new FulgurError('METRIC_NOT_LOGGED', message);
    warnOnce('METRIC_NOT_LOGGED', message);
    return undefined;
  }
}
