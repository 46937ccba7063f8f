// Checks every case in this process, and prints the build in use and a hash of each case's results.
import { createHash } from 'node:crypto';
import { loadRuntime } from '@fulgur/runtime';
import { CASES } from './cases.js';
import { checkCase } from './support.js';

const hashes = {};
// oneDNN's sums depend on its threads.
for (const title of Object.keys(CASES).filter((name) => !name.includes('oneDNN'))) {
  const hash = createHash('sha256');
  for (const seed of [100, 101, 102, 103]) checkCase(title, seed).forEach((values) => hash.update(values));
  hashes[title] = hash.digest('hex');
}
console.log(JSON.stringify({ ...loadRuntime().ownOps, hashes }));
