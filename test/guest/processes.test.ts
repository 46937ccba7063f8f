import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { runScript } from '../support/cli.js';
import { useScratchFolder } from '../support/toy.js';

const HOST = fileURLToPath(new URL('host.ts', import.meta.url));

describe('a Trainer in a host program', function () {
  this.timeout(180_000);
  const scratch = useScratchFolder();
  const start = (scenario, hook = '', options = {}) =>
    runScript(HOST, [scenario, scratch.path, hook], { timeout: 120_000, killSignal: 'SIGKILL', ...options });

  async function expectEnd(child, status, output, files) {
    const { exitCode, stdout, stderr } = await child;
    const saved = readdirSync(scratch.path, { recursive: true }).filter((name) => name.endsWith('.ckpt'));
    expect([exitCode, stdout, saved.sort()], stderr).to.eql([status, output, files]);
  }
  const savedIn = (...folders) => folders.map((folder) => `${folder}/checkpoints/interrupted.ckpt`);

  it('lets every run save under a name of its own before the process ends, and starts no other', () =>
    expectEnd(start('several'), 143, '', ['a/checkpoints/interrupted-v1.ckpt', ...savedIn('a', 'b')]));

  it('saves a run and the one that it started', () => expectEnd(start('nested'), 143, '', savedIn('inner', 'outer')));

  it('saves a run that waits for another', () => expectEnd(start('waiting'), 143, '', savedIn('first', 'second')));

  for (const hook of ['setup', 'onFitEnd', 'teardown']) {
    it(`saves at a signal in ${hook}`, () => expectEnd(start('late', hook), 143, '', savedIn('run')));
  }

  it('acts on a signal at the very end of predict', () => expectEnd(start('predicting'), 143, '', []));

  it('leaves signals to a host that asks for them', () =>
    expectEnd(start('handledByHost'), 0, 'INTERRUPTED\nwent on', savedIn('run')));

  it('takes all 12 steps when nobody reads its output', async () => {
    const child = start('closedOutput', '', { env: { FULGUR_QUIET: '0' }, buffer: false });
    child.stdout.destroy();
    child.stderr.destroy();
    child.stdin.end();
    expect((await child).exitCode).to.equal(12);
  });
});
