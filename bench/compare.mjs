// Fulgur against PyTorch Lightning and stock tfjs, on the CPU. docs/performance.md has the method.
// npm run bench -- [--python PATH] [--rounds N] [NAME...]
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { Argument, program } from 'commander';
import { execaSync } from 'execa';

/** The build that every published Lightning figure comes from, as conda-forge names it. */
const PINNED = 'pytorch=2.13.0=cpu_mkl_py312_h999dc20_102 lightning=2.6.6';
/** The small models, and their targets for Lightning's time over Fulgur's. */
const TARGETS = { tiny: 1.3, mlp: 1.2, cnn: 1.5, gpt: 1, lstm: undefined, resnet: undefined };
const LARGE = ['resnet18', 'mobile', 'encoder', 'ragged', 'gpt2', 'llama', 'long', 'recommender'];
const CHECKS = { trainer: trainerCost, data: dataSizes, lengths: varyingLengths, tensors: manyTensors };
const STOCK_TARGET = 2.5;
const TRAINER_MICROSECONDS = 50;
const DATA_SIZES = [40_000, 400_000];
/** How much longer a step may take on the larger data set and still count as the same. */
const DATA_SIZE_ALLOWANCE = 1.1;

const NAMES = [...Object.keys(TARGETS), ...LARGE, ...Object.keys(CHECKS)];
program
  .addArgument(new Argument('[names...]', 'the models and checks to run; by default, all').choices(NAMES))
  .option('--python <path>', 'a Python that has Lightning', process.env.FULGUR_BENCH_PYTHON ?? 'python3')
  .option('--rounds <count>', 'how often each is run', Number, 5)
  .parse();
const { python, rounds } = program.opts();
if (!Number.isInteger(rounds) || rounds < 1) program.error('--rounds must be a whole number of 1 or more.');
const chosen = (names) => names.filter((name) => program.args.length === 0 || program.args.includes(name));

// Loading Fulgur sets TensorFlow's variables, which stock tfjs must not inherit.
const env = { ...process.env, FULGUR_QUIET: '1', CUDA_VISIBLE_DEVICES: '-1' };
const { loadRuntime } = await import('@fulgur/runtime');
const { native, fallbackNotice } = loadRuntime();
if (!native) program.error(fallbackNotice);

const pathOf = (script) => fileURLToPath(new URL(`steps/${script}`, import.meta.url));
const lightning = execaSync(python, [pathOf('lightning_build.py')], { reject: false });
let rival = lightning.failed ? `no Lightning in '${python}'` : lightning.stdout;
if (rival !== PINNED) {
  if (!lightning.failed) rival += ' (NOT THE PINNED BUILD)';
  const create = `micromamba create -p DIR --override-channels -c conda-forge ${PINNED}`;
  console.error(`Found ${rival}. Run \`${create}\`, and give --python DIR/bin/python.`);
}

function timed(command, script, ...args) {
  const options = { env, extendEnv: false, lines: true };
  return () => JSON.parse(execaSync(command, [pathOf(script), ...args], options).stdout.at(-1));
}

const node = (...args) => timed(process.execPath, ...args);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Runs the contestants in turn, each in a new process, and gives each one's medians. A missing one stays missing. */
function alternate(title, contestants) {
  console.error(`Timing ${title}`);
  const results = Array.from({ length: rounds }, () => contestants.map((run) => run?.()));
  return contestants.map((run, index) => {
    const of = (field) => median(results.map((round) => round[index][field]));
    return run && { time: of('milliseconds'), warmUp: of('warmUpMilliseconds'), memory: of('peakMebibytes') };
  });
}

const verdict = (met) => (met ? 'met' : 'MISSED');

function speedUp(theirs, ours, target) {
  if (!theirs) return undefined;
  const ratio = theirs.time / ours.time;
  return `${ratio.toFixed(2)}×${target ? ` (${target.toFixed(1)}× ${verdict(ratio >= target)})` : ''}`;
}

function compare(name) {
  const [ours, torch, stock] = alternate(name, [
    node('fulgur-steps.mjs', name),
    lightning.failed ? undefined : timed(python, 'lightning_steps.py', name),
    LARGE.includes(name) ? undefined : node('stock-steps.mjs', name, native.folder),
  ]);
  return {
    Model: `\`${name}\``,
    'Fulgur, ms': ours.time.toFixed(2),
    'Lightning, ms': torch?.time.toFixed(2),
    'Stock tfjs, ms': stock?.time.toFixed(2),
    'Over Lightning': speedUp(torch, ours, TARGETS[name]),
    'Over stock tfjs': speedUp(stock, ours, TARGETS[name] && STOCK_TARGET),
    "Fulgur's peak, MiB": ours.memory.toFixed(0),
    "Lightning's peak, MiB": torch && `${torch.memory.toFixed(0)} (${verdict(ours.memory <= torch.memory)})`,
  };
}

function table(names) {
  if (names.length === 0) return '';
  const rows = names.map(compare);
  const columns = Object.keys(rows[0]).filter((column) => rows[0][column]);
  const lines = [columns, columns.map(() => '---'), ...rows.map((row) => columns.map((column) => row[column]))];
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function trainerCost() {
  const microseconds = alternate("the Trainer's own cost", [node('trainer-cost.mjs')])[0].time * 1000;
  return `The Trainer's own cost, with ten callbacks: ${microseconds.toFixed(0)} µs a step \
(under ${TRAINER_MICROSECONDS} ${verdict(microseconds < TRAINER_MICROSECONDS)}).`;
}

function dataSizes() {
  const runs = DATA_SIZES.map((size) => node('data-size.mjs', String(size)));
  const [small, large] = alternate('two sizes of data set', runs);
  return `A step of \`tiny\` from a shuffled data set: ${small.time.toFixed(2)} ms with ${DATA_SIZES[0]} samples, \
${large.time.toFixed(2)} ms with ${DATA_SIZES[1]} (the same: ${verdict(large.time < small.time * DATA_SIZE_ALLOWANCE)}).`;
}

function underBothStrategies(name) {
  const runs = ['lazy', 'single_device'].map((strategy) => node('fulgur-steps.mjs', name, strategy));
  return alternate(name, runs);
}

function varyingLengths() {
  const [lazy, eager] = underBothStrategies('lengths');
  return `A step with a new length in every batch, from the first step: ${lazy.time.toFixed(2)} ms under \`lazy\`, \
${eager.time.toFixed(2)} ms under \`single_device\` (no slower: ${verdict(lazy.time <= eager.time)}).`;
}

function manyTensors() {
  const [lazy, eager] = underBothStrategies('tensors');
  return `With 2,000 parameter tensors, the first three steps take ${lazy.warmUp.toFixed(0)} ms under \`lazy\` and \
${eager.warmUp.toFixed(0)} ms under \`single_device\`; a later step takes ${lazy.time.toFixed(0)} ms and ${eager.time.toFixed(0)} ms.`;
}

const sections = [
  `${cpus().length} × ${cpus()[0].model}, Node ${process.versions.node}, TensorFlow ${native.tensorflowVersion}, ${rival}.
Medians of ${rounds} alternations.`,
  table(chosen(Object.keys(TARGETS))),
  table(chosen(LARGE)),
  chosen(Object.keys(CHECKS))
    .map((name) => `- ${CHECKS[name]()}`)
    .join('\n'),
];
console.log(`\n${sections.filter(Boolean).join('\n\n')}`);
