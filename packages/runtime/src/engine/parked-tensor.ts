import type * as tf from '@tensorflow/tfjs';
import { activeAddon, nativeBackend, type Addon, type External } from '../backend/binding.js';
import { DTYPE_NAMES, entryOf, type Storage } from '../backend/buffers.js';
import { HostTensor } from './host-tensor.js';

interface NativeValues {
  addon: Addon;
  storage: Storage;
  values: External<'values'>;
  shape: number[];
  dtype: number;
}

/**
 * A tensor's values, out of tfjs's count and freed by the garbage collector. Unlike a {@link HostTensor} it offers no
 * array, so on a CPU it can go on using the tensor's memory, with no copy either way.
 */
export class ParkedTensor {
  readonly #stored: HostTensor | NativeValues;

  constructor(tensor: tf.Tensor) {
    tensor.throwIfDisposed();
    const [addon, dtype] = [activeAddon(), entryOf(tensor)?.dtype];
    if (addon && dtype !== undefined && DTYPE_NAMES[dtype]) {
      const storage = nativeBackend() as Storage;
      const values = addon.park(storage.getInputTensorIds([tensor])[0]!);
      this.#stored = { addon, storage, values, shape: tensor.shape, dtype };
    } else this.#stored = HostTensor.of(tensor);
  }

  /** A new tensor of these values, which the current scope owns. */
  toTensor(): tf.Tensor {
    const stored = this.#stored;
    if (stored instanceof HostTensor) return stored.toTensor();
    const { addon, storage, values, shape, dtype } = stored;
    const id = addon.unpark(values);
    if (nativeBackend()) return storage.createOutputTensor({ id, shape, dtype });
    const array = addon.tensorDataSync(id);
    addon.deleteTensor(id);
    return new HostTensor(array, shape, DTYPE_NAMES[dtype]!).toTensor();
  }

  /** Ends its use, after which `toTensor` must not be called, so that the tensors made from it can be updated in place. */
  release(): void {
    const stored = this.#stored;
    if (!(stored instanceof HostTensor)) stored.addon.releaseParked(stored.values);
  }
}
