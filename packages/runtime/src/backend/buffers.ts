// Pending tensors inside the native backend's own table, so that tfjs counts, aliases and frees them as usual.
import type * as tf from '@tensorflow/tfjs';
import { engine } from './internals.js';
import { FulgurError, messageOf } from '../base/errors.js';
import { TF_TYPE, type NativeBackend } from './binding.js';

/** Whatever will give a pending tensor its values. */
export interface Producer {
  /** Runs early, for the reason given. */
  force(cause: string): void;
}

/** Those that have work pending, and so may count on buffers staying where they are. */
export const busyProducers = new Set<Producer>();

/** The backend's record of one buffer. It holds JavaScript `values` until their first op, and a native `id` after. */
export interface Entry {
  shape: number[];
  dtype: number;
  id: number;
  values: ArrayLike<unknown> | null;
  refCount: number;
  /** Set while the values are pending. */
  producer?: Producer;
  /** Its place in the trace that makes it. */
  slot?: number;
  /** Why the values never came. */
  failure?: Error;
}

export interface Storage extends NativeBackend {
  tensorMap: tf.DataStorage<Entry>;
  readSync(dataId: object): unknown;
  disposeData(dataId: object): boolean;
}

/** tfjs's name for each native type that a recorded kernel may take or give. */
export const DTYPE_NAMES: Readonly<Record<number, tf.DataType | undefined>> = {
  [TF_TYPE.float32]: 'float32',
  [TF_TYPE.int32]: 'int32',
  [TF_TYPE.bool]: 'bool',
  [TF_TYPE.complex64]: 'complex64',
};

/** The entry of a tensor that is on the native backend already. */
export function entryOf({ dataId }: { dataId: object }): Entry | undefined {
  const backend = engine.state.tensorInfo.get(dataId)?.backend as Partial<Storage> | undefined;
  return backend?.tensorMap?.get(dataId);
}

/** Whether `tensor` was left without values by an op that failed in a lazy graph. */
export const hasFailed = (tensor: tf.Tensor): boolean => entryOf(tensor)?.failure !== undefined;

/** Whether `tensor` is still to be computed by a lazy graph, and so may yet fail. */
export const isPending = (tensor: tf.Tensor): boolean => entryOf(tensor)?.producer !== undefined;

/** Makes sure that the entry has values. */
export function settle(entry: Entry, cause: string): void {
  entry.producer?.force(cause);
  if (!entry.failure) return;
  throw new FulgurError(
    'TENSOR_NOT_COMPUTED',
    `A tensor of shape [${entry.shape.join(', ')}] has no values, because an op that it depends on failed earlier. ` +
      messageOf(entry.failure),
    { cause: entry.failure },
  );
}

/** Gives up one reference to a buffer that no tensor stands for. */
export function release(storage: Storage, dataId: object): void {
  if (storage.disposeData(dataId)) engine.removeDataId(dataId, storage);
}

/** A new tensor, owned by the current scope, on a buffer that exists. */
export function tensorOn(storage: Storage, dataId: object): tf.Tensor {
  const entry = storage.tensorMap.get(dataId);
  entry.refCount++;
  return engine.makeTensorFromTensorInfo({ dataId, shape: entry.shape, dtype: DTYPE_NAMES[entry.dtype]! });
}
