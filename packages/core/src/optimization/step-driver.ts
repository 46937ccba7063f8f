// The one path from a loss to updated weights, shared by automatic optimization, manual optimization and Fabric.
import type { BackwardOptions, Module, Optimizer } from '@fulgur/nn';
import { checkLoss, noGrad, scoped, type tf } from '@fulgur/runtime';
import type { HookBus } from '../hooks/hook-bus.js';
import type { GradientClipOptions } from '../hooks/module-hooks.js';
import type { StepClosure } from '../plugins/precision.js';
import type { Strategy } from '../plugins/strategy.js';
import { wrap } from '../wrap.js';

export interface DrivenBackward extends BackwardOptions {
  optimizer?: Optimizer;
}

/** An optimizer whose `step` goes through a {@link StepDriver}. `optimizer` is the original. */
export type Driven<Original extends Optimizer> = Original & { readonly optimizer: Original };

/** Wraps an optimizer so that `overrides` answer in its place. It is still an instance of its class. */
export function wrapOptimizer<Original extends Optimizer>(
  optimizer: Original,
  overrides: Partial<Optimizer>,
): Driven<Original> {
  return wrap(optimizer, { ...overrides, optimizer });
}

export class StepDriver {
  /** Runs with final gradients, before they are clipped. */
  inspectGradients: ((optimizer: Optimizer) => void) | undefined;

  readonly #bus: HookBus;
  readonly #strategy: Strategy;

  constructor(bus: HookBus, strategy: Strategy) {
    this.#bus = bus;
    this.#strategy = strategy;
  }

  get #module(): Module | undefined {
    return this.#bus.module as Module | undefined;
  }

  backward(loss: tf.Tensor, { optimizer, lossFactor = 1, ...options }: DrivenBackward = {}): void {
    checkLoss(loss);
    const bus = this.#bus;
    const { precision } = this.#strategy;
    scoped(() => {
      const scaled = precision.preBackward(loss, this.#module);
      const factor =
        typeof lossFactor === 'number' ? lossFactor * precision.lossScale : lossFactor.mul(precision.lossScale);
      noGrad(() => bus.raiseSync('onBeforeBackward', scaled));
      bus.watchers.watch('backward', () =>
        precision.backward(scaled, this.#module, optimizer, { lossFactor: factor, ...options }),
      );
      precision.postBackward(scaled, this.#module);
    });
    noGrad(() => bus.raiseSync('onAfterBackward'));
  }

  /** With `clipping`, it raises `configureGradientClipping` too. */
  optimizerStep(
    optimizer: Optimizer,
    computeGradients?: StepClosure,
    clipping?: GradientClipOptions,
  ): tf.Tensor | undefined {
    const bus = this.#bus;
    const closure: StepClosure = () => {
      const loss = computeGradients?.();
      noGrad(() => {
        bus.raiseSync('onBeforeOptimizerStep', optimizer);
        this.inspectGradients?.(optimizer);
        if (clipping) bus.raiseSync('configureGradientClipping', optimizer, clipping);
      });
      return loss;
    };
    return bus.watchers.watch('optimizerStep', () => this.#strategy.optimizerStep(optimizer, this.#module, closure));
  }

  /** Runs `clip` on gradients that are reduced and unscaled, whether or not the optimizer's step has begun. */
  withFinalGradients<T>(optimizer: Optimizer, clip: () => T): T {
    return noGrad(() => {
      this.#strategy.ensureReduced(optimizer);
      this.#strategy.precision.unscaleGradients(optimizer);
      return clip();
    });
  }
}
