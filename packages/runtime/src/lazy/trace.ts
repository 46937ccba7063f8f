// The kernel calls that are pending. Every tensor and scalar that they touch has a slot, numbered as it first appears.
import type * as tf from '@tensorflow/tfjs';
import { engine, type KernelResult } from '../engine/internals.js';
import { TF_TYPE } from '../native/binding.js';
import type { Template, ValueType } from './program.js';
import { DTYPE_NAMES, NO_HANDLE, release, type Entry, type Producer, type Storage } from './storage.js';

/** Where a slot's value comes from. */
export const SOURCE = { tensor: 0, float: 1, int: 2, call: 3 } as const;

export class Trace implements Producer {
  readonly templates: Template[] = [];
  /** Per call, the slots of its inputs and then of its parameters. Its results take the next free slots. */
  readonly operands: number[] = [];
  /** Per slot, its {@link SOURCE}. */
  readonly sources: number[] = [];
  /** The data ids of the tensors that come from outside, each with one reference that the trace owns. */
  readonly tensors: object[] = [];
  /** Numbers from JavaScript, which reach a graph as two vectors. */
  readonly floats: number[] = [];
  readonly ints: number[] = [];
  readonly pending: Entry[] = [];
  /** Called, latest first, if an op fails. */
  readonly undos: (() => void)[] = [];
  readonly #borrowed: object[] = [];
  readonly #slots = new Map<Entry, number>();

  constructor(
    readonly storage: Storage,
    readonly force: (cause: string) => void,
  ) {}

  /** Notes a call and gives its results. `tensors` and `entries` are its inputs, none pending in another trace. */
  append(template: Template, tensors: tf.Tensor[], entries: Entry[], attrs: tf.NamedAttrMap | undefined): KernelResult {
    const { aliases, results } = template;
    if (aliases.includes(-1)) {
      this.templates.push(template);
      for (let i = 0; i < entries.length; i++) this.operands.push(this.#slotOf(tensors[i]!, entries[i]!));
      for (let i = 0; i < template.parameters.length; i++) {
        const { name, value } = template.parameters[i]!;
        this.operands.push(this.#scalarSlot(value.dtype, attrs![name] as number));
      }
    }
    const made: tf.Tensor[] = [];
    for (let i = 0; i < results.length; i++) {
      const aliased = aliases[i]!;
      if (aliased >= 0) entries[aliased]!.refCount++;
      made.push(aliased < 0 ? this.#pendingTensor(results[i]!) : engine.makeTensorFromTensorInfo(tensors[aliased]!));
    }
    return template.returnsArray ? made : made[0]!;
  }

  /** Keeps a buffer until the trace has run. */
  borrow(dataId: object): void {
    this.storage.tensorMap.get(dataId).refCount++;
    this.#borrowed.push(dataId);
  }

  release(): void {
    for (const dataId of this.tensors) release(this.storage, dataId);
    for (const dataId of this.#borrowed) release(this.storage, dataId);
  }

  /** Whether an input can be used as it is. Any other must be settled first. */
  accepts(entry: Entry): boolean {
    return entry.producer ? entry.producer === this : !entry.failure;
  }

  #slotOf(tensor: tf.Tensor, entry: Entry): number {
    if (entry.producer) return entry.slot!;
    let slot = this.#slots.get(entry);
    if (slot === undefined) this.#slots.set(entry, (slot = this.#newSlot(tensor, entry)));
    return slot;
  }

  #newSlot(tensor: tf.Tensor, entry: Entry): number {
    const { values, dtype } = entry;
    if (values && entry.shape.length === 0 && (dtype === TF_TYPE.float32 || dtype === TF_TYPE.int32)) {
      return this.#scalarSlot(dtype, values[0] as number);
    }
    // An eager op would take the values now, before their array can change.
    if (values) this.storage.getInputTensorIds([tensor]);
    entry.refCount++;
    this.tensors.push(tensor.dataId);
    return this.sources.push(SOURCE.tensor) - 1;
  }

  #scalarSlot(dtype: number, value: number): number {
    const isFloat = dtype === TF_TYPE.float32;
    (isFloat ? this.floats : this.ints).push(value);
    return this.sources.push(isFloat ? SOURCE.float : SOURCE.int) - 1;
  }

  #pendingTensor({ shape, dtype }: ValueType): tf.Tensor {
    const slot = this.sources.push(SOURCE.call) - 1;
    const entry: Entry = { shape, dtype, id: NO_HANDLE, values: null, refCount: 1, producer: this, slot };
    const dataId = {};
    this.pending.push(entry);
    this.storage.tensorMap.set(dataId, entry);
    return engine.makeTensorFromTensorInfo({ dataId, shape, dtype: DTYPE_NAMES[dtype]! });
  }
}

/** One call of a trace. `results` has no slot for a result that aliases an input. */
export interface TracedCall {
  readonly template: Template;
  readonly operands: readonly number[];
  readonly results: readonly (number | undefined)[];
}

/** The calls that the `wanted` slots depend on, in order. */
export function neededCalls({ templates, operands, pending }: Trace, wanted: readonly number[]): TracedCall[] {
  let [operand, result] = [0, 0];
  const calls = templates.map((template) => ({
    template,
    operands: operands.slice(operand, (operand += template.inputs.length + template.parameters.length)),
    results: template.aliases.map((aliased) => (aliased < 0 ? pending[result++]!.slot : undefined)),
  }));
  const needed = new Set<number | undefined>(wanted);
  const isNeeded = (call: TracedCall): boolean => {
    if (!call.results.some((slot) => needed.has(slot))) return false;
    for (const slot of call.operands) needed.add(slot);
    return true;
  };
  return calls.reverse().filter(isNeeded).reverse();
}

/** Per slot, its place among the slots of the same source. */
export function positionsOf({ sources }: Trace): number[] {
  const counts = [0, 0, 0, 0];
  return sources.map((source) => counts[source]!++);
}
