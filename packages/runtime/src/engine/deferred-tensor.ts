// Tensors whose values are fetched on first use. They live on a stand-in backend, and tfjs moves data from there to
// the real one as soon as a kernel or an assignment needs it, as it does between any two backends.
import * as tf from '@tensorflow/tfjs';

import { engine } from '../backend/internals.js';

export interface DeferredValues {
  /** Returns a fresh array. Reading a tensor back does not keep its values, so this may be called again. */
  read(): tf.TypedArray;
  /** Called once, when the values have moved to the real backend or the last handle on them is disposed. */
  release(): void;
}

class DeferredBackend extends tf.KernelBackend {
  readonly entries = new Map<object, { values: DeferredValues; references: number }>();

  override readSync(dataId: object): tf.TypedArray {
    return this.entries.get(dataId)!.values.read();
  }

  override read(dataId: object): Promise<tf.TypedArray> {
    return new Promise((resolve) => resolve(this.readSync(dataId)));
  }

  override refCount(dataId: object): number {
    return this.entries.get(dataId)!.references;
  }

  override incRef(dataId: object): void {
    this.entries.get(dataId)!.references++;
  }

  override disposeData(dataId: object, force = false): boolean {
    const entry = this.entries.get(dataId)!;
    if (--entry.references > 0 && !force) return false;
    this.entries.delete(dataId);
    entry.values.release();
    return true;
  }
}

const backend = new DeferredBackend();

/** An ordinary tensor, owned by the current scope, that takes no memory until it is used. */
export function deferredTensor(
  shape: readonly number[],
  dtype: 'float32' | 'int32' | 'bool',
  values: DeferredValues,
): tf.Tensor {
  const dataId = {};
  backend.entries.set(dataId, { values, references: 1 });
  return engine.makeTensorFromTensorInfo({ dataId, shape: [...shape], dtype }, backend);
}

export const isDeferred = (dataId: object): boolean => backend.entries.has(dataId);
