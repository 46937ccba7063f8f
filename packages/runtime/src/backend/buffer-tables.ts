// tfjs finds a buffer's records in WeakMaps, about twenty times an op, and the collector has to trace every entry.
// These tables keep each record in a private field of the buffer's id instead.
import type * as tf from '@tensorflow/tfjs';

/** The engine's record of a buffer. */
export interface BufferInfo {
  backend: tf.KernelBackend;
  dtype: tf.DataType;
  shape: number[];
  bytes: number;
}

/** The part of the native backend's record that counts references. */
export interface CountedEntry {
  id: number;
  refCount: number;
}

/** A subclass's private fields land on the object that this is given. */
class Onto {
  constructor(target: object) {
    return target;
  }
}

class Records extends Onto {
  #ofEngine: BufferInfo | undefined;
  #ofBackend: CountedEntry | undefined;

  // The two are spelt out, since one function that served both fields could not be specialized for either.
  static engineTable = {
    get: (id: object) => (#ofEngine in id ? id.#ofEngine : undefined),
    has: (id: object) => #ofEngine in id && id.#ofEngine !== undefined,
    set: (id: object, record?: BufferInfo) => void ((#ofEngine in id ? id : new Records(id)).#ofEngine = record),
    delete: (id: object) => Records.engineTable.set(id),
  };

  static backendTable = {
    get: (id: object) => (#ofBackend in id ? id.#ofBackend : undefined),
    has: (id: object) => #ofBackend in id && id.#ofBackend !== undefined,
    set: (id: object, record?: CountedEntry) => void ((#ofBackend in id ? id : new Records(id)).#ofBackend = record),
    delete: (id: object) => Records.backendTable.set(id),
  };
}

export const { engineTable, backendTable } = Records;
