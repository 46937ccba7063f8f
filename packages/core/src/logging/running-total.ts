// An epoch's total of one logged value. It is added up in float64 and in order, so it neither drifts nor depends on
// when it is read. Tensors' values wait in one tensor on the device, so that a step reads nothing.
import { hasFailed, hold, letGo, noGrad, tf } from '@fulgur/runtime';
import type { Reduction } from './log-options.js';

/** A mean's total is already multiplied by its weights. */
export interface Total {
  total: number;
  weight: number;
}

const CAPACITY = 1024;

const add = (a: number, b: number): number => a + b;
const COMBINE = { mean: add, sum: add, min: Math.min, max: Math.max };

/** Combines the totals of several steps or ranks. */
export function reduceTotals(parts: readonly Total[], reduction: Reduction): number {
  const total = parts.map((part) => part.total).reduce((a, b) => COMBINE[reduction](a, b));
  return reduction === 'mean' ? total / parts.reduce((sum, { weight }) => sum + weight, 0) : total;
}

export class RunningTotal {
  readonly #reduction: Reduction;
  #sum: Total | undefined;
  /** Steps that are not in the sum yet. Those with no value have it in the window. */
  #waiting: { value?: number; weight: number }[] = [];
  /** The newest value comes last. Its shape never changes, so every lazy step is the same program. */
  #window: tf.Tensor | undefined;

  constructor(reduction: Reduction, start?: Total) {
    this.#reduction = reduction;
    this.#sum = start;
  }

  add(value: number | tf.Tensor, weight: number): void {
    if (this.#waiting.length === CAPACITY) this.read();
    if (typeof value === 'number') return void this.#waiting.push({ value, weight });
    const dtype = value.dtype === 'int32' ? 'int32' : 'float32';
    if (this.#window && (this.#window.dtype !== dtype || hasFailed(this.#window))) {
      this.read();
      this.dispose();
    }
    const before = this.#window;
    this.#window = noGrad(() => {
      const kept = tf.slice(before ?? tf.tensor1d(new Int32Array(CAPACITY), dtype), 1);
      return hold(tf.concat([kept, tf.reshape(value.dtype === dtype ? value : tf.cast(value, dtype), [1])]));
    });
    letGo(before);
    this.#waiting.push({ weight });
  }

  /** Undefined if there has been no value. Those that a failed lazy step took with it are left out. */
  read(): Total | undefined {
    const unread = this.#waiting.filter(({ value }) => value === undefined).length;
    const values = unread > 0 && !hasFailed(this.#window!) ? this.#window!.dataSync() : undefined;
    let position = CAPACITY - unread;
    for (const { value = values?.[position++], weight } of this.#waiting.splice(0)) {
      if (value === undefined) continue;
      const [sum, term] = [this.#sum, this.#reduction === 'mean' ? value * weight : value];
      this.#sum = sum
        ? { total: COMBINE[this.#reduction](sum.total, term), weight: sum.weight + weight }
        : { total: term, weight };
    }
    return this.#sum;
  }

  dispose(): void {
    letGo(this.#window);
    this.#window = undefined;
    this.#waiting = [];
  }
}
