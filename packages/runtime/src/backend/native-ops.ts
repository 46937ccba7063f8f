// Runs TensorFlow's ops and Fulgur's kernels by name, from inside a tfjs kernel.
import type * as tf from '@tensorflow/tfjs';
import { ATTR_TYPE, NO_HANDLE, TF_TYPE, type NativeBackend, type NativeHandle, type OpAttr } from './binding.js';

export type Operand = NativeHandle | tf.TensorInfo;

/** TensorFlow caches a kernel per distinct attribute value for good, so pass whatever varies as an input instead. */
export const attr = {
  type: (name: string, dtype: keyof typeof TF_TYPE): OpAttr => ({ name, type: ATTR_TYPE.type, value: TF_TYPE[dtype] }),
  int: (name: string, value: number | readonly number[]): OpAttr => ({ name, type: ATTR_TYPE.int, value }),
  float: (name: string, value: number): OpAttr => ({ name, type: ATTR_TYPE.float, value }),
  bool: (name: string, value: boolean): OpAttr => ({ name, type: ATTR_TYPE.bool, value }),
  string: (name: string, value: string): OpAttr => ({ name, type: ATTR_TYPE.string, value }),
  shape: (name: string, value: readonly number[]): OpAttr => ({ name, type: ATTR_TYPE.shape, value }),
};

/** The attribute that most ops need. */
export const FLOAT32: readonly OpAttr[] = [attr.type('T', 'float32')];

/** What sets the names of Fulgur's kernels apart from those of TensorFlow's ops. */
export const KERNEL_PREFIX = 'Fulgur';

/** The ops of one kernel call. Handles not turned into tensors are freed when the call ends. */
export class NativeOps {
  readonly #backend: NativeBackend;
  readonly #temporaries = new Set<number>();

  private constructor(backend: NativeBackend) {
    this.#backend = backend;
  }

  static with<T>(backend: NativeBackend, fn: (ops: NativeOps) => T): T {
    const ops = new NativeOps(backend);
    try {
      return fn(ops);
    } finally {
      for (const id of ops.#temporaries) backend.binding.deleteTensor(id);
    }
  }

  run(name: string, inputs: readonly Operand[], attrs: readonly OpAttr[] = FLOAT32): NativeHandle {
    return this.runMany(name, inputs, attrs, 1)[0]!;
  }

  runMany(
    name: string,
    inputs: readonly (Operand | undefined)[],
    attrs: readonly OpAttr[],
    outputs: number,
  ): NativeHandle[] {
    const ids = inputs.map((input) => this.#idOf(input));
    const handles = this.#backend.binding.executeOp(name, attrs, ids, outputs);
    for (const { id } of handles) this.#temporaries.add(id);
    return handles;
  }

  /** Calls a kernel in cpp/kernels, where call.h is the other side of this. An optional input may be undefined. */
  kernel(
    name: string,
    inputs: readonly (Operand | undefined)[],
    options: readonly (number | boolean)[] = [],
    outputs = 1,
  ): [NativeHandle, ...NativeHandle[]] {
    const attrs = [attr.int('options', options.map(Number))];
    return this.runMany(KERNEL_PREFIX + name, inputs, attrs, outputs) as [NativeHandle, ...NativeHandle[]];
  }

  /** An int32 constant: a scalar, or a vector such as a shape. */
  ints(values: number | readonly number[]): NativeHandle {
    return this.#constant(values, TF_TYPE.int32, Int32Array.from([values].flat()));
  }

  /** A float32 constant: a scalar or a vector. */
  floats(values: number | readonly number[]): NativeHandle {
    return this.#constant(values, TF_TYPE.float32, Float32Array.from([values].flat()));
  }

  /** Hands a result over to tfjs. */
  toTensor(handle: NativeHandle): tf.Tensor {
    this.#temporaries.delete(handle.id);
    return this.#backend.createOutputTensor(handle);
  }

  #idOf(input: Operand | undefined): number {
    if (!input) return NO_HANDLE;
    return 'dataId' in input ? this.#backend.getInputTensorIds([input])[0]! : input.id;
  }

  #constant(values: number | readonly number[], dtype: number, data: ArrayBufferView): NativeHandle {
    const shape = typeof values === 'number' ? [] : [values.length];
    const id = this.#backend.binding.createTensor(shape, dtype, data);
    this.#temporaries.add(id);
    return { id, shape, dtype };
  }
}
