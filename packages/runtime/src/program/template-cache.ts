// Finds what is known about a kernel call, by walking a trie: no key is ever built.
import type * as tf from '@tensorflow/tfjs';
import { isPlainObject } from '../engine/containers.js';
import { sameShape } from '../base/shapes.js';
import type { Template } from './template.js';

/** A kernel that neither tfjs nor Fulgur registered. */
export const USERS_KERNEL = Symbol("a user's kernel");

/** A template, or why there can be none. */
export type Lesson = Template | typeof USERS_KERNEL | string;

const MAX_LESSONS = 16_384;
const MAX_BYTES = 64 * 2 ** 20;

const [ARRAY, RECORD, END, MINUS_ZERO, PARAMETER] = ['[', '{', ']', '-0', '?'].map((name) => Symbol(name));
const UNSET = Symbol('unset');

export class TrieNode {
  lesson: Lesson | undefined;
  // Most nodes have one child, which needs no map.
  #firstKey: unknown = UNSET;
  #first: TrieNode | undefined;
  #others: Map<unknown, TrieNode> | undefined;
  /** A shortcut through the nodes of the first input that came this way. */
  #firstInput: { name: string; shape: number[]; dtype: number; node: TrieNode } | undefined;

  child(key: unknown): TrieNode {
    if (this.#firstKey === key) return this.#first!;
    if (!this.#first && !Number.isNaN(key)) {
      this.#firstKey = key;
      return (this.#first = new TrieNode());
    }
    let node = (this.#others ??= new Map<unknown, TrieNode>()).get(key);
    if (!node) this.#others.set(key, (node = new TrieNode()));
    return node;
  }

  withInput(name: string, shape: number[], dtype: number): TrieNode {
    const first = this.#firstInput;
    if (first?.name === name && first.dtype === dtype && sameShape(first.shape, shape)) return first.node;
    let node = this.child(name).child(dtype);
    for (let axis = 0; axis < shape.length; axis++) node = node.child(shape[axis]);
    this.#firstInput ??= { name, shape: shape.slice(), dtype, node };
    return node;
  }
}

/** Undefined for what cannot be compared by value, such as a function or a tensor. */
function descend(from: TrieNode, value: unknown): TrieNode | undefined {
  if (typeof value === 'function') return undefined;
  if (typeof value !== 'object' || value === null) return from.child(Object.is(value, -0) ? MINUS_ZERO : value);
  let node: TrieNode | undefined;
  if (Array.isArray(value) || value instanceof Int32Array || value instanceof Float32Array) {
    node = from.child(ARRAY);
    for (let index = 0; node && index < value.length; index++) node = descend(node, value[index]);
  } else if (isPlainObject(value)) {
    node = from.child(RECORD);
    for (const name in value) node &&= descend(node.child(name), value[name]);
  }
  return node?.child(END);
}

export class TemplateCache {
  #root = new TrieNode();
  #registryChanges = 0;
  #lessons = 0;
  #bytes = 0;

  /** The node for a kernel, from which {@link withAttrs} and then {@link TrieNode.withInput} lead to a call's. */
  start(kernel: string, registryChanges: number): TrieNode {
    // Any template may have come from a kernel that has been replaced.
    if (registryChanges !== this.#registryChanges) this.#root = new TrieNode();
    this.#registryChanges = registryChanges;
    return this.#root.child(kernel);
  }

  store(node: TrieNode, lesson: Lesson): Lesson {
    this.#lessons++;
    if (typeof lesson === 'object') this.#bytes += lesson.bytes;
    return (node.lesson = lesson);
  }

  get isFull(): boolean {
    return this.#lessons > MAX_LESSONS || this.#bytes > MAX_BYTES;
  }

  clear(): void {
    this.#root = new TrieNode();
    this.#lessons = this.#bytes = 0;
  }
}

/** The values of the attributes named in `parameters` make no difference. */
export function withAttrs(
  from: TrieNode,
  attrs: tf.NamedAttrMap | undefined,
  parameters?: readonly string[],
): TrieNode | undefined {
  let node: TrieNode | undefined = from;
  for (const name in attrs) {
    node &&= parameters?.includes(name) ? node.child(name).child(PARAMETER) : descend(node.child(name), attrs[name]);
  }
  return node?.child(END);
}
