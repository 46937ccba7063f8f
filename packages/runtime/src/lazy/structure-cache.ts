// Remembers the structures of recent traces, and the graphs of those that repeat.
import type { CompiledGraph } from './compiled-graph.js';
import type { Trace } from './trace.js';

const MAX_STRUCTURES = 512;
/** How often a structure runs op by op before it is compiled. */
const FIRST_PATIENCE = 1;
/** An evicted graph has to earn its place back, or a rotation of too many structures would compile on every step. */
const PATIENCE_GROWTH = 8;

export interface Structure {
  /** What makes two traces the same: their calls, how those are wired, and the results wanted. */
  readonly key: Int32Array;
  /** Runs left before it is compiled. Infinite once it has proved unfit. */
  wait: number;
  patience: number;
  graph: CompiledGraph | undefined;
}

function keyOf({ templates, operands, sources }: Trace, wanted: readonly number[]): Int32Array {
  const key = new Int32Array(1 + templates.length + operands.length + sources.length + wanted.length);
  let length = 0;
  key[length++] = templates.length;
  for (const { id } of templates) key[length++] = id;
  for (const part of [operands, sources, wanted]) {
    key.set(part, length);
    length += part.length;
  }
  return key;
}

/** Whether {@link keyOf} would give `key`. */
function hasKey({ templates, operands, sources }: Trace, wanted: readonly number[], key: Int32Array): boolean {
  if (key[0] !== templates.length) return false;
  let at = 1;
  for (let index = 0; index < templates.length; index++) if (key[at++] !== templates[index]!.id) return false;
  for (const part of [operands, sources, wanted]) {
    for (let index = 0; index < part.length; index++) if (key[at++] !== part[index]) return false;
  }
  return at === key.length;
}

/** FNV-1a, a word at a time. */
function hashOf(key: Int32Array): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < key.length; index++) hash = Math.imul(hash ^ key[index]!, 0x01000193);
  return hash >> 1;
}

export class StructureCache {
  // Both are in order of last use.
  readonly #structures = new Map<number, Structure>();
  readonly #compiled = new Set<Structure>();
  #latest: Structure | undefined;

  constructor(private readonly maxGraphs: number) {}

  find(trace: Trace, wanted: readonly number[]): Structure {
    if (this.#latest && hasKey(trace, wanted, this.#latest.key)) return this.#latest;
    const key = keyOf(trace, wanted);
    const hash = hashOf(key);
    let structure = this.#structures.get(hash);
    if (!structure || !hasKey(trace, wanted, structure.key)) {
      if (structure) this.dropGraph(structure);
      structure = { key, wait: FIRST_PATIENCE, patience: FIRST_PATIENCE, graph: undefined };
    }
    this.#structures.delete(hash);
    this.#structures.set(hash, structure);
    if (this.#compiled.delete(structure)) this.#compiled.add(structure);
    if (this.#structures.size > MAX_STRUCTURES) this.#forgetOldest();
    return (this.#latest = structure);
  }

  addGraph(structure: Structure, graph: CompiledGraph): void {
    structure.graph = graph;
    this.#compiled.add(structure);
    if (this.#compiled.size <= this.maxGraphs) return;
    const [oldest] = this.#compiled;
    this.dropGraph(oldest!);
    oldest!.wait = oldest!.patience *= PATIENCE_GROWTH;
  }

  dropGraph(structure: Structure): void {
    structure.graph?.dispose();
    structure.graph = undefined;
    this.#compiled.delete(structure);
  }

  clear(): void {
    for (const structure of this.#compiled) this.dropGraph(structure);
    this.#structures.clear();
    this.#latest = undefined;
  }

  #forgetOldest(): void {
    const [hash, structure] = this.#structures.entries().next().value!;
    this.#structures.delete(hash);
    this.dropGraph(structure);
  }
}
