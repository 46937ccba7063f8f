// Intel Gaudi. It has no Node driver, so the accelerator has to come from a plugin.
import { Accelerator, FileCheckpointIO, type Checkpoint, type CheckpointIO, type StrategyServices } from '@fulgur/core';
import { FulgurError, HostTensor, mapTensors, TensorOwner, type tf } from '@fulgur/runtime';
import { MarkStepStrategy } from './mark-step.js';

/** What a plugin implements, and registers as the accelerator `'hpu'`. */
export abstract class HPUAccelerator extends Accelerator {
  readonly device = 'hpu';

  /** Runs the ops that the device has recorded. */
  abstract markStep(): void;
}

/** Answers to `'hpu'` until a plugin does. */
export class MissingHPUAccelerator extends Accelerator {
  readonly device = 'hpu';

  override problem(): string {
    return "Gaudi has no Node driver. Add a plugin that provides the accelerator 'hpu'.";
  }
}

/** Strings never leave the host. */
const onHost = (tensor: tf.Tensor): tf.Tensor =>
  tensor.dtype === 'string' ? tensor : HostTensor.of(tensor).toTensor();

/** Copies a checkpoint's tensors to host memory before it writes them. */
export class HPUCheckpointIO extends FileCheckpointIO {
  override async saveCheckpoint(checkpoint: Checkpoint, path: string): Promise<void> {
    const owner = new TensorOwner();
    try {
      await super.saveCheckpoint(
        owner.run(() => mapTensors(checkpoint, onHost)),
        path,
      );
    } finally {
      owner.release();
    }
  }
}

const marksSteps = (accelerator: Accelerator): accelerator is HPUAccelerator =>
  accelerator.device === 'hpu' && 'markStep' in accelerator;

/** `'hpu_single'`: one Gaudi device, marked after each backward pass, optimizer step and evaluation step. */
export class SingleHPUStrategy extends MarkStepStrategy {
  override readonly name: string = 'hpu_single';

  override configure(services: StrategyServices): void {
    this.#require(services.accelerator);
    super.configure(services);
  }

  markStep(): void {
    (this.accelerator as HPUAccelerator).markStep();
  }

  protected override markAfterBackward(): void {
    this.markStep();
  }

  protected override defaultCheckpointIO(): CheckpointIO {
    return new HPUCheckpointIO();
  }

  #require(accelerator: Accelerator): void {
    if (marksSteps(accelerator) && accelerator.isAvailable()) return;
    const reason =
      accelerator.device === 'hpu'
        ? (accelerator.problem() ??
          "The accelerator 'hpu' must be an available HPUAccelerator, with a markStep method.")
        : `The accelerator is '${accelerator.device}'. Use accelerator: 'hpu', with a plugin that provides it.`;
    throw new FulgurError('STRATEGY_UNAVAILABLE', `The strategy '${this.name}' requires HPU devices. ${reason}`);
  }
}
