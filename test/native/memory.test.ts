import { fileURLToPath } from 'node:url';
import { loadRuntime } from '@fulgur/runtime';
import { expect } from 'chai';
import { runScript } from '../support/cli.js';

const SCENARIOS = fileURLToPath(new URL('scenarios.mjs', import.meta.url));

async function run(scenario: string, env = {}) {
  const { stdout, stderr } = await runScript(SCENARIOS, [scenario], {
    env: { TF_CPP_MIN_LOG_LEVEL: undefined, ...env },
  });
  expect(stderr).to.equal('');
  return JSON.parse(stdout);
}

// Without oneDNN, TensorFlow takes memory from the system as it needs it, and does not wait for any to come free.
const UNPOOLED = { TF_ENABLE_ONEDNN_OPTS: '0' };

('instructionSet' in loadRuntime().ownOps ? describe : describe.skip)('native memory', () => {
  it("holds a weight, its gradient and Adam's two averages once each, through a run and its end", async () => {
    expect(await run('peak')).to.be.within(3.9, 4.5);
  });

  it('that runs out in a step makes fit reject, with the op named, the state untouched and no leak', async () => {
    const { code, message, leaked, before, after } = await run('failedStep', UNPOOLED);
    expect({ code, leaked, after }).to.eql({ code: 'OUT_OF_MEMORY', leaked: 0, after: before });
    expect(message).to.match(/^The op Fill failed\. Out of memory.*32768,32768,32768/);
  });

  it('that runs out in an upload or a read is an error', async () => {
    expect(await run('transfers', UNPOOLED)).to.eql({ codes: ['OUT_OF_MEMORY', 'OUT_OF_MEMORY'], leaked: 0 });
  });

  it('goes back to the system when a worker is terminated, and TensorFlow stays quiet there', async () => {
    // The weight and the two averages are 192 MiB. The worker's own JavaScript is under 150.
    for (const { training, ended } of await run('workers')) expect(training - ended).to.be.above(192);
  });
});
