// How large a header may be. Parsed JSON can take fifty times the memory of its text, so it is measured first.
import { FulgurError, MAX_RANK } from '@fulgur/runtime';

export const HEADER_LIMITS = {
  /** The limit of the reference implementation too. */
  bytes: 100_000_000,
  /** A checkpoint spends over 100 bytes on each tensor, so none has ever held more. */
  'entries in one list or record': 1_000_000,
  /** A tensor has seven. */
  'names, lists and records': 7_000_000,
  /** Deeper than the stack lets a checkpoint be written. */
  'levels of nesting': 10_000,
  /** For plain files. A checkpoint gives back whatever was saved in it. */
  'axes in one tensor': MAX_RANK,
};

type Measures = Partial<Record<keyof typeof HEADER_LIMITS, number>>;

/** `action` is such as "load 'a.ckpt'". */
export function checkLimits(action: string, measures: Measures, remedy: string): void {
  for (const [unit, amount] of Object.entries(measures)) {
    const limit = HEADER_LIMITS[unit as keyof Measures];
    if (amount <= limit) continue;
    throw new FulgurError(
      'CHECKPOINT_HEADER_TOO_LARGE',
      `Cannot ${action}: its header is over the limit of ${limit.toLocaleString('en-US')} ${unit}. ${remedy}`,
    );
  }
}

export const SUSPECT = 'It is damaged, or some other kind of file.';

/** It stops once the nesting is over the limit. */
export function measureJson(json: string): Measures {
  const outerLengths: number[] = [];
  let [length, longest, parts, deepest] = [0, 0, 0, 0];
  for (let at = 0; at < json.length && deepest <= HEADER_LIMITS['levels of nesting']; at++) {
    const character = json[at];
    if (character === '"') {
      for (at++; at < json.length && json[at] !== '"'; at++) if (json[at] === '\\') at++;
    } else if (character === '[' || character === '{') {
      deepest = Math.max(deepest, outerLengths.push(length));
      length = 1;
      parts++;
    } else if (character === ']' || character === '}') length = outerLengths.pop() ?? 0;
    else if (character === ',') longest = Math.max(longest, ++length);
    else if (character === ':') parts++;
  }
  return { 'levels of nesting': deepest, 'entries in one list or record': longest, 'names, lists and records': parts };
}
