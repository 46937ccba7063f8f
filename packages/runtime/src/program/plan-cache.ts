// Keeps the encoded programs of recent traces, by their structure.

/** What makes two traces the same: the forms of their calls, how those are wired, and what is to become of each tensor. */
export type Structure = readonly (readonly number[])[];

interface Entry {
  readonly structure: Structure;
  readonly plan: Int32Array;
}

function isSame(a: Structure, b: Structure): boolean {
  return a.every((part, index) => {
    const other = b[index]!;
    if (part.length !== other.length) return false;
    for (let at = 0; at < part.length; at++) if (part[at] !== other[at]) return false;
    return true;
  });
}

export class PlanCache {
  /** The most recently used first.  */
  readonly #entries: Entry[] = [];

  constructor(private readonly capacity: number) {}

  find(structure: Structure): Int32Array | undefined {
    const index = this.#entries.findIndex((entry) => isSame(entry.structure, structure));
    if (index > 0) this.#entries.unshift(...this.#entries.splice(index, 1));
    return index < 0 ? undefined : this.#entries[0]!.plan;
  }

  add(structure: Structure, plan: Int32Array): void {
    if (this.#entries.unshift({ structure, plan }) > this.capacity) this.#entries.pop();
  }

  clear(): void {
    this.#entries.length = 0;
  }
}
