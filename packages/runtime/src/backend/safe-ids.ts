// tfjs-node's own binding numbers tensors with an int32 counter, which a run of a day or two overflows. The backend
// never frees a negative id, and once the counter comes round to a live tensor, a new result would be that tensor.
import { TF_TYPE, type Binding, type NativeHandle } from './binding.js';

export interface StockBinding extends Binding {
  runSavedModel(model: number, inputIds: readonly number[], inputs: string, outputs: string): NativeHandle[];
}

const FILLER = new Int32Array(1);

/** The same addon, whose ids are unsigned and never one in use. It reads an id modulo 2^32, so it takes them back. */
export function withSafeIds<T extends StockBinding>(addon: T): T {
  const live = new Set<number>();
  let next = 0;
  let highest = -1;

  const register = (signedId: number): number => {
    const id = signedId >>> 0;
    live.add(id);
    if (id > highest) highest = id;
    next = (id + 1) >>> 0;
    return id;
  };
  const registerAll = (handles: NativeHandle[]): NativeHandle[] => {
    for (const handle of handles) handle.id = register(handle.id);
    return handles;
  };
  const isClearFor = (count: number): boolean => {
    // Until the counter first comes round, every id ahead is new.
    if (next > highest && next + count <= 2 ** 32) return true;
    for (let ahead = 0; ahead < count; ahead++) if (live.has((next + ahead) >>> 0)) return false;
    return true;
  };
  /** Spends ids until the next `count` are free. Given an id in use, the addon keeps the older tensor. */
  const clearWayFor = (count: number): void => {
    while (!isClearFor(count)) {
      const spent = addon.createTensor([], TF_TYPE.int32, FILLER) >>> 0;
      if (!live.has(spent)) addon.deleteTensor(spent);
      next = (spent + 1) >>> 0;
    }
  };

  const guarded: Pick<StockBinding, 'createTensor' | 'deleteTensor' | 'executeOp' | 'runSavedModel'> = {
    createTensor(shape, dtype, values) {
      clearWayFor(1);
      return register(addon.createTensor(shape, dtype, values));
    },
    deleteTensor(id) {
      addon.deleteTensor(id);
      live.delete(id);
    },
    executeOp(name, attrs, inputIds, outputs) {
      clearWayFor(outputs);
      return registerAll(addon.executeOp(name, attrs, inputIds, outputs));
    },
    runSavedModel(model, inputIds, inputs, outputs) {
      // There are fewer names than characters, which usually spares counting them.
      if (!isClearFor(outputs.length)) clearWayFor(outputs.split(',').length);
      return registerAll(addon.runSavedModel(model, inputIds, inputs, outputs));
    },
  };
  return Object.create(addon, Object.getOwnPropertyDescriptors(guarded)) as T;
}
