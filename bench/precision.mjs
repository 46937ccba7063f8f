// What a training step costs in each precision, side by side. After a build: node bench/precision.mjs [MODEL...]
import { cpus } from 'node:os';
import { batchesFor } from './steps/models.mjs';
import { millisecondsPerStep, MODELS } from './steps/timed-fit.mjs';

const PRECISIONS = ['32-true', 'bf16-mixed', '16-mixed'];
const ROUNDS = 3;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

process.env.FULGUR_QUIET = '1';
console.log(
  `${cpus()[0].model}. Milliseconds per step, the median of ${ROUNDS} interleaved runs, and the ratio to float32.\n`,
);
console.log(`| Model | ${PRECISIONS.join(' | ')} |\n|${' --- |'.repeat(PRECISIONS.length + 1)}`);
for (const name of process.argv.length > 2 ? process.argv.slice(2) : ['tiny', 'mlp', 'cnn']) {
  if (!Object.hasOwn(MODELS, name))
    throw new Error(`There is no model '${name}'. Choose from ${Object.keys(MODELS).join(', ')}.`);
  const batches = batchesFor(MODELS[name]);
  const runs = PRECISIONS.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, precision] of PRECISIONS.entries())
      runs[index].push(await millisecondsPerStep(MODELS[name], batches, { precision }));
  }
  const times = runs.map(median);
  console.log(
    `| ${name} | ${times.map((time) => `${time.toFixed(2)} (${(time / times[0]).toFixed(2)}×)`).join(' | ')} |`,
  );
}
