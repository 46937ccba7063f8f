import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ArrayOutline, readCheckpointOutline } from '@fulgur/core';
import { expect } from 'chai';
import { useScratchFolder } from '../support/toy.js';
import { useOwnRandomState } from './rig.js';
import { runVersion1 } from './version-1-run.js';

const ckptPath = fileURLToPath(new URL('fixtures/version-1.ckpt', import.meta.url));
/** How the run that wrote the file ended. */
const recorded = JSON.parse(readFileSync(new URL('fixtures/version-1.json', import.meta.url), 'utf8'));

const OPTIONAL = [
  '/kernels',
  ...[0, 1, 2, 3].map((word) => `/randomStateAfterSetup/${word}`),
  '/ranks/0/progress/samplesDone',
  '/ranks/0/progress/dataLength',
  '/ranks/0/progress/schedulesFit/0',
];

function keysIn(value, path = '') {
  if (typeof value !== 'object' || value === null || value instanceof ArrayOutline) return [path];
  return Object.entries(value).flatMap(([key, item]) => keysIn(item, `${path}/${key}`));
}

describe('a version 1 checkpoint of a Trainer', () => {
  const scratch = useScratchFolder();
  useOwnRandomState();

  it('resumes to where its run ended', async () => {
    const { counts, values } = await runVersion1(scratch.path, { ckptPath });
    expect(counts).to.eql(recorded.counts);
    // Another processor may round differently, and float16 has three digits.
    recorded.values.forEach((value, index) => expect(values[index], `value ${index}`).to.be.closeTo(value, 2e-3));
  });

  it('has every key that a new one has but the optional ones, once it is migrated', async () => {
    const saveTo = join(scratch.path, 'new.ckpt');
    await runVersion1(scratch.path, { saveTo });
    const keysOf = async (path) => keysIn((await readCheckpointOutline(path)).checkpoint);
    expect(await keysOf(saveTo)).to.have.members([...(await keysOf(ckptPath)), ...OPTIONAL]);
  });
});
