import type { StateDict } from '@fulgur/nn';
import { alias, hold, HostTensor, isTensor, letGo, ParkedTensor, scoped, type tf } from '@fulgur/runtime';

const bytesOf = ({ values }: HostTensor): Buffer =>
  Array.isArray(values)
    ? Buffer.from(JSON.stringify(values))
    : Buffer.from(values.buffer, values.byteOffset, values.byteLength);

/** A state dict that outlives the hook it was given in. It is a set of live tensors until it is parked. */
export class StoredWeights {
  readonly #values = new Map<string, tf.Tensor | ParkedTensor>();

  get isEmpty(): boolean {
    return this.#values.size === 0;
  }

  /** The current scope owns the tensor. */
  get(name: string): tf.Tensor | undefined {
    const value = this.#values.get(name);
    return isTensor(value) ? alias(value) : value?.toTensor();
  }

  set(name: string, tensor: tf.Tensor): void {
    this.#replace(name, hold(tensor));
  }

  /** The current scope owns the tensors. */
  read(): StateDict {
    return Object.fromEntries([...this.#values.keys()].map((name) => [name, this.get(name)!]));
  }

  write(stateDict: StateDict): void {
    this.clear();
    for (const [name, tensor] of Object.entries(stateDict)) this.set(name, tensor);
  }

  /** Whether `stateDict` has the same bits. */
  matches(stateDict: StateDict): boolean {
    return [...this.#values.keys()].every((name) => {
      const other = stateDict[name];
      return (
        other !== undefined &&
        scoped(() => bytesOf(HostTensor.of(this.get(name)!)).equals(bytesOf(HostTensor.of(other))))
      );
    });
  }

  /** Hands the values to the garbage collector, so that nothing is left to dispose. */
  park(): void {
    for (const [name, value] of this.#values) if (isTensor(value)) this.#replace(name, new ParkedTensor(value));
  }

  clear(): void {
    for (const value of this.#values.values()) if (isTensor(value)) letGo(value);
    this.#values.clear();
  }

  #replace(name: string, value: tf.Tensor | ParkedTensor): void {
    const previous = this.#values.get(name);
    this.#values.set(name, value);
    if (isTensor(previous)) letGo(previous);
  }
}
