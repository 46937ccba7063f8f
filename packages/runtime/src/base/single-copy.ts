// Two copies of Fulgur would each patch the one tfjs engine and keep a tape of their own, and gradients would go missing.
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { FulgurError } from './errors.js';

// Every version of Fulgur must use this key.
const LOADED_FROM = Symbol.for('fulgur.loadedFrom');

const globals = globalThis as { [LOADED_FROM]?: string };
const [first, here] = [globals[LOADED_FROM], dirname(fileURLToPath(import.meta.url))];

if (first !== undefined) {
  const remedy =
    first === here
      ? 'A loader or test runner has evaluated it twice. Have it leave fulgur to Node.'
      : '`npm ls fulgur` shows who brings each. A plugin must list fulgur under peerDependencies, not dependencies.';
  throw new FulgurError(
    'DUPLICATE_FULGUR',
    `Two copies of fulgur cannot work in one process. One is loaded from ${first}, and another from ${here}. ${remedy}`,
  );
}
globals[LOADED_FROM] = here;
