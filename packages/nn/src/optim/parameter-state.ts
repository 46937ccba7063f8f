// Keeps the tensors in one parameter's state alive between steps, so that update rules only assign fields.
import {
  alias,
  hasFailed,
  hold,
  HostTensor,
  isTensor,
  letGo,
  mapLeaves,
  mapTensors,
  scoped,
  undoOnFailure,
  type tf,
} from '@fulgur/runtime';

export type StateRecord = Record<string, unknown>;

export class ParameterState {
  #values: StateRecord = {};
  #held: readonly tf.Tensor[] = [];
  #parked = false;

  /** A copy of the record that may be changed freely. Its tensors are borrowed. */
  read(): StateRecord {
    if (this.#parked) scoped(() => this.write(this.snapshot()));
    return mapLeaves(this.#values, (leaf) => leaf) as StateRecord;
  }

  /** Holds the tensors in `values`, and frees those that are no longer among them. */
  write(values: StateRecord): void {
    const previous = this.#held;
    const previousValues = this.#values;
    const wasParked = this.#parked;
    const held: tf.Tensor[] = [];
    this.#values = mapTensors(values, (tensor) => {
      const own = previous.includes(tensor) ? tensor : hold(tensor);
      held.push(own);
      return own;
    });
    this.#held = held;
    this.#parked = false;
    undoOnFailure(previous, held, (lent) => {
      if (!this.#held.some(hasFailed)) return;
      this.write(mapTensors(previousValues, (tensor) => lent[previous.indexOf(tensor)]!));
      this.#parked = wasParked;
    });
    for (const tensor of previous) if (!held.includes(tensor)) letGo(tensor);
  }

  /** A copy whose tensors belong to the current scope. */
  snapshot(): StateRecord {
    return mapLeaves(this.#values, (leaf) => {
      if (leaf instanceof HostTensor) return leaf.toTensor();
      return isTensor(leaf) ? alias(leaf) : leaf;
    }) as StateRecord;
  }

  /** Moves the tensors to JavaScript memory until the next `read`. */
  park(): void {
    this.write(mapLeaves(this.#values, (leaf) => (isTensor(leaf) ? HostTensor.of(leaf) : leaf)) as StateRecord);
    this.#parked = true;
  }

  dispose(): void {
    this.write({});
  }
}
