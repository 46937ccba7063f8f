// Throughput on one rank and on two, and the share of a step that averaging gradients takes.
// After a build: node bench/ddp.mjs [MODEL...]
// One measurement, as JSON, also under your own mpirun: node bench/ddp.mjs --once MODEL [--devices N] [--steps N]
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { DDPStrategy, seedEverything, Trainer } from 'fulgur';
import { batchesFor, WARM_UP } from './steps/models.mjs';
import { BARE, MODELS, Timed } from './steps/timed-fit.mjs';

const ROUNDS = 3;

class TimedStrategy extends DDPStrategy {
  waiting = 0;
  averaging = 0;
  reduceGradients(optimizer) {
    if (this.worldSize === 1) return;
    // Neither the backward pass that is still pending nor a slower rank is part of the all-reduce.
    optimizer.parameters().at(-1).grad.dataSync();
    const ready = performance.now();
    this.barrier();
    const together = performance.now();
    super.reduceGradients(optimizer);
    this.waiting += together - ready;
    this.averaging += performance.now() - together;
  }
}

async function measure({ network, batch, steps }, devices) {
  const strategy = new TimedStrategy();
  const trainer = new Trainer({ ...BARE, strategy, devices, maxEpochs: 1, useDistributedSampler: false });
  trainer.hooks.onTrainBatchStart.tap('warm-up', (_trainer, _module, _batch, batchIdx) => {
    if (batchIdx === WARM_UP) Object.assign(strategy, { waiting: 0, averaging: 0 });
  });
  seedEverything(trainer.globalRank);
  const trainDataloaders = batchesFor({ batch, steps });
  const model = new Timed(network());
  await trainer.fit(model, { trainDataloaders });

  const digest = model.parameters().reduce((hash, weight) => hash.update(weight.dataSync()), createHash('sha256'));
  const meanPerStep = (ms) => strategy.allGather(ms).reduce((a, b) => a + b) / trainer.worldSize / steps;
  const result = {
    ranks: trainer.worldSize,
    nodes: new Set(strategy.allGather(trainer.nodeRank)).size,
    equalWeights: new Set(strategy.allGather(digest.digest('hex'))).size === 1,
    gradientBytes: model.parameters().reduce((sum, { size }) => sum + 4 * size, 0),
    samplesPerSecond: (trainer.worldSize * trainDataloaders[0][0].shape[0] * 1000) / meanPerStep(model.elapsed),
    stepMs: meanPerStep(model.elapsed),
    averagingMs: meanPerStep(strategy.averaging),
    waitingMs: meanPerStep(strategy.waiting),
  };
  trainer.print(JSON.stringify(result));
}

function compare(names) {
  const all = availableParallelism();
  const half = Math.max(1, all >> 1);
  const setups = [
    [1, all],
    [1, half],
    [2, half],
  ];
  const run = (name, [ranks, threads]) => {
    const env = { ...process.env, TF_NUM_INTRAOP_THREADS: threads };
    const args = [fileURLToPath(import.meta.url), '--once', name, '--devices', ranks];
    return JSON.parse(execFileSync(process.execPath, args, { env, encoding: 'utf8' }));
  };
  console.log(`${cpus()[0].model}, ${all} CPUs. The median of ${ROUNDS} interleaved runs.\n`);
  console.log(
    '| Model | Gradients, MB | Ranks | Threads each | Samples/s | ms per step | All-reduce, ms | Its share | Waiting, ms |',
  );
  console.log(`|${' --- |'.repeat(9)}`);
  for (const name of names) {
    const rounds = Array.from({ length: ROUNDS }, () => setups.map((setup) => run(name, setup)));
    setups.forEach((setup, index) => {
      const median = rounds.map((round) => round[index]).sort((a, b) => a.stepMs - b.stepMs)[ROUNDS >> 1];
      const { gradientBytes, samplesPerSecond, stepMs, averagingMs, waitingMs } = median;
      const share = `${((100 * averagingMs) / stepMs).toFixed(0)}%`;
      const exchange = setup[0] > 1 ? [averagingMs.toFixed(2), share, waitingMs.toFixed(2)] : ['', '', ''];
      const cells = [name, (gradientBytes / 1e6).toFixed(2), ...setup, samplesPerSecond.toFixed(0), stepMs.toFixed(2)];
      console.log(`| ${[...cells, ...exchange].join(' | ')} |`);
    });
  }
}

process.env.FULGUR_QUIET = '1';
const { values, positionals } = parseArgs({
  options: { once: { type: 'string' }, devices: { type: 'string' }, steps: { type: 'string' } },
  allowPositionals: true,
});
const names = values.once ? [values.once] : positionals.length > 0 ? positionals : ['mlp', 'cnn'];
const unknown = names.find((name) => !Object.hasOwn(MODELS, name));
if (unknown) throw new Error(`There is no model '${unknown}'. Choose from ${Object.keys(MODELS).join(', ')}.`);
if (values.once) {
  const { steps = MODELS[values.once].steps, devices } = values;
  await measure({ ...MODELS[values.once], steps: Number(steps) }, devices ? Number(devices) : 'auto');
} else compare(names);
