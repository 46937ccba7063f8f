// Seeded streams of random numbers, scoped by async context so that concurrent work cannot disturb them.
import { AsyncLocalStorage } from 'node:async_hooks';
import { randomInt } from 'node:crypto';
import { checkValue, rules } from './options.js';

/** Four unsigned 32-bit words. */
export type RandomState = [number, number, number, number];
export type StreamKey = number | string;

const SEED_LIMIT = 2 ** 32;
const streamOfContext = new AsyncLocalStorage<RandomStream>();

/** MurmurHash3's finalizer: every input bit reaches every output bit. */
function avalanche(word: number): number {
  word = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35);
  return word ^ (word >>> 16);
}

/** The sfc32 generator: 128 bits of state, one word of them a counter. */
export class RandomStream {
  #a = 0x243f6a88;
  #b = 0x13198a2e;
  #c = 0x299f31d0;
  #counter = 1;

  /** The same keys always give the same stream, and different keys unrelated ones. */
  constructor(...keys: StreamKey[]) {
    for (const key of keys) {
      if (typeof key === 'string') for (let i = 0; i < key.length; i++) this.#absorb(key.charCodeAt(i));
      else this.#absorb(key);
      this.#absorb(typeof key === 'string' ? ~key.length : Math.floor(key / SEED_LIMIT));
    }
    for (let round = 0; round < 12; round++) this.nextUint32();
  }

  #absorb(word: number): void {
    this.#a = avalanche(this.#a ^ word);
    this.#b = avalanche(this.#b + this.#a);
    this.#c = avalanche(this.#c + this.#b);
  }

  nextUint32(): number {
    const result = (this.#a + this.#b + this.#counter) | 0;
    this.#counter = (this.#counter + 1) | 0;
    this.#a = this.#b ^ (this.#b >>> 9);
    this.#b = (this.#c + (this.#c << 3)) | 0;
    this.#c = (((this.#c << 21) | (this.#c >>> 11)) + result) | 0;
    return result >>> 0;
  }

  /** Uniform in [0, 1), with 53 random bits. */
  nextFloat(): number {
    return ((this.nextUint32() >>> 5) * 2 ** 26 + (this.nextUint32() >>> 6)) / 2 ** 53;
  }

  /** Makes this the stream of `fn` and of all the async work it starts. */
  run<T>(fn: () => T): T {
    routeMathRandom();
    return streamOfContext.run(this, fn);
  }

  get state(): RandomState {
    return [this.#a >>> 0, this.#b >>> 0, this.#c >>> 0, this.#counter >>> 0];
  }

  set state([a, b, c, counter]: RandomState) {
    [this.#a, this.#b, this.#c, this.#counter] = [a | 0, b | 0, c | 0, counter | 0];
  }
}

const globalStream = new RandomStream(randomInt(SEED_LIMIT), randomInt(SEED_LIMIT));

/** The stream of the running step or sample, else the process's own. */
export function currentStream(): RandomStream {
  return streamOfContext.getStore() ?? globalStream;
}

/** Whether a step, a sample or a pass has put its stream in place of the process's own. */
export function isStreamScoped(): boolean {
  return streamOfContext.getStore() !== undefined;
}

let mathRandomRouted = false;

// tfjs and users' augmentation both draw from Math.random, so streams reach them through it.
function routeMathRandom(): void {
  if (mathRandomRouted) return;
  mathRandomRouted = true;
  Math.random = () => currentStream().nextFloat();
}

const SEED = rules.numeric('an integer from 0 to 2^53 - 1', (seed) => Number.isSafeInteger(seed) && seed >= 0);
const STATE = rules.custom(
  'what getRandomState() returned',
  (state) => Array.isArray(state) && state.length === 4 && state.every(Number.isInteger),
);

/**
 * Makes initializers, dropout, random ops, shuffling and `Math.random` repeat from here on.
 * Returns the seed, which is drawn at random when left out.
 */
export function seedEverything(seed: number = randomInt(SEED_LIMIT)): number {
  checkValue('seedEverything', 'the seed', seed, SEED);
  setRandomState(new RandomStream(seed).state);
  return seed;
}

/** A snapshot of the current random stream, for {@link setRandomState}. */
export function getRandomState(): RandomState {
  routeMathRandom();
  return currentStream().state;
}

/** Rewinds the current random stream to a snapshot from {@link getRandomState}. */
export function setRandomState(state: RandomState): void {
  checkValue('setRandomState', 'the state', state, STATE);
  routeMathRandom();
  currentStream().state = state;
}
