// Checks every case in this process, and prints the build in use and a hash of all results.
import { createHash } from 'node:crypto';
import { loadRuntime } from '@fulgur/runtime';
import { CASES } from './cases.js';
import { checkCase } from './support.js';

const hash = createHash('sha256');
for (const title of Object.keys(CASES)) {
  for (const seed of [100, 101, 102]) checkCase(title, seed).forEach((values) => hash.update(values));
}
console.log(JSON.stringify({ ...loadRuntime().ownOps, hash: hash.digest('hex') }));
