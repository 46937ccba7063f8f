// Copies of plain data, such as a user's state dict, that stay as they are when the original changes.
import { HostTensor, isTensor, mapLeaves } from '@fulgur/runtime';

/** A copy of a typed array or a set. Any other leaf is returned as it is. */
export function copyIfMutable(leaf: unknown): unknown {
  if (Buffer.isBuffer(leaf)) return Buffer.from(leaf);
  if (leaf instanceof Set) return new Set(leaf);
  return ArrayBuffer.isView(leaf) ? structuredClone(leaf) : leaf;
}

/** A copy of plain data with its tensors in JavaScript memory, so that it needs no disposing. */
export function toHost<T>(data: T): T {
  return mapLeaves(data, (leaf) => (isTensor(leaf) ? HostTensor.of(leaf) : copyIfMutable(leaf))) as T;
}

/** Undoes {@link toHost}. The current scope owns the tensors. */
export function fromHost<T>(data: T): T {
  return mapLeaves(data, (leaf) => (leaf instanceof HostTensor ? leaf.toTensor() : leaf)) as T;
}
