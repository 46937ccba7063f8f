// How large a config may be. An alias or a reference counts as all that it stands for.
import { UsageError } from '../failure.js';
import { Leaf, type Data, type Origin } from './values.js';

export const LIMITS = {
  bytes: 16_000_000,
  /** The YAML parser keeps an object for each, so they bound its memory. */
  'YAML tokens': 3_000_000,
  values: 500_000,
  characters: 16_000_000,
  'levels of nesting': 64,
};

export function checkLimit(label: string, unit: keyof typeof LIMITS, amount: number): void {
  if (amount <= LIMITS[unit]) return;
  throw new UsageError(
    'INVALID_CONFIG',
    `${label}: The config is over the limit of ${LIMITS[unit].toLocaleString('en-US')} ${unit}. ` +
      'Keep bulk data in a file of its own, and give its path.',
  );
}

/** Counts a config as it grows, so that it is refused before it fills the memory. */
export class Tally {
  #values = 0;
  #characters = 0;

  /** Counts one value, without those inside it. */
  add({ label }: Origin, depth: number): void {
    checkLimit(label, 'levels of nesting', depth);
    checkLimit(label, 'values', ++this.#values);
  }

  addText({ label }: Origin, text: string): void {
    checkLimit(label, 'characters', (this.#characters += text.length));
  }

  addWhole(origin: Origin, depth: number, value: Data): void {
    this.add(origin, depth);
    if (value instanceof Leaf) return this.addText(origin, value.text);
    for (const [name, item] of value.entries()) {
      if (typeof name === 'string') this.addText(origin, name);
      this.addWhole(origin, depth + 1, item);
    }
  }
}
