import { Strategy, type StepClosure, type StepKind } from '@fulgur/core';
import type { Module, Optimizer } from '@fulgur/nn';
import type { tf } from '@fulgur/runtime';

/** A strategy whose ops wait for a mark, which it gives after each optimizer step and each evaluation step. */
export abstract class MarkStepStrategy extends Strategy {
  static {
    this.essentialHooks('onAfterBackward');
  }

  /** Runs the ops that are pending. */
  abstract markStep(): void;

  override onAfterBackward(host: unknown, module: Module): void {
    super.onAfterBackward(host, module);
    this.markAfterBackward();
  }

  override optimizerStep(
    optimizer: Optimizer,
    module: Module | undefined,
    closure: StepClosure,
  ): tf.Tensor | undefined {
    const loss = super.optimizerStep(optimizer, module, closure);
    this.markStep();
    return loss;
  }

  override stepContext<T>(kind: StepKind, step: () => T): T {
    const outputs = step();
    if (kind !== 'train') this.markStep();
    return outputs;
  }

  /** With no mark here, the update runs together with the backward pass. Reading a gradient runs what is pending. */
  protected markAfterBackward(): void {}
}
