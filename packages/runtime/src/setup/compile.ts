// Compiles Fulgur's addon and kernels for a set-up. Training works without them, so a failure is only a notice.
import { access, readFile, rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { messageOf } from '../base/errors.js';
import {
  builtFileIn,
  INSTRUCTION_SETS,
  libtensorflowIn,
  PARTS,
  runnableSets,
  SOURCE_FOLDER,
  sourceFiles,
  type Part,
} from './native-files.js';
import { runStep, silent, type SetupContext } from './steps.js';

// Without contraction, a sum rounds alike wherever it is inlined. Each library keeps to its own copies of inline
// functions, which differ in their instructions, and its threads outlive any unloading.
const FLAGS = `-O2 -ffp-contract=off -fno-math-errno -fvisibility=hidden -fPIC -shared -pthread
  -Wl,-Bsymbolic,-z,now,-z,nodelete`.split(/\s+/);

// In a process of its own, as a library that does not fit can crash it.
const TRIAL = `
  const [file, libtensorflow, kernels] = process.argv.slice(1);
  const addon = {};
  process.dlopen({ exports: addon }, file);
  addon.open(libtensorflow, [], Error);
  if (kernels) addon.loadKernels(kernels, 'Own');
  const zeros = addon.createTensor([2], 1, new Float32Array(2));
  const call = kernels ? ['OwnSoftmax', [{ name: 'options', type: 1, value: [] }]] : ['Softmax', []];
  require('node:assert').strictEqual(addon.tensorDataSync(addon.executeOp(...call, [zeros], 1)[0].id)[0], 0.5);
`;

/** What a compiler needs to read a part's sources, when it runs in {@link SOURCE_FOLDER}. */
export function sourceArguments(part: Part): string[] {
  const sources = sourceFiles().filter((name) => name.startsWith(part === 'addon' ? 'binding' : 'kernels'));
  const { include_dir } = createRequire(import.meta.url)('node-api-headers') as { include_dir: string };
  const flags = part === 'addon' ? ['-isystem', include_dir] : INSTRUCTION_SETS[part].map((feature) => `-m${feature}`);
  return ['-std=c++17', ...flags, ...sources.filter((name) => name.endsWith('.cc'))];
}

async function tryPart(context: SetupContext, folder: string, part: Part, file: string): Promise<void> {
  await access(file);
  if (part !== 'addon' && !runnableSets().includes(part)) return;
  const files = part === 'addon' ? [file] : [builtFileIn(folder, 'addon'), file];
  await runStep(context, {
    title: `Trying Fulgur's ${nameOf(part)}`,
    command: [process.execPath, '--eval', TRIAL, ...files.toSpliced(1, 0, libtensorflowIn(folder))],
    cwd: folder,
    remedy: 'It does not run with this libtensorflow.',
  });
}

const nameOf = (part: Part): string => (part === 'addon' ? part : `kernels for ${part}`);

/** The parts that are absent or do not run. All are wanted, as a set-up is often made on one machine for another. */
export async function missingParts(folder: string): Promise<Part[]> {
  const trials = PARTS.map((part) => tryPart(silent(), folder, part, builtFileIn(folder, part)));
  const outcomes = await Promise.allSettled(trials);
  return PARTS.filter((_, index) => outcomes[index]!.status === 'rejected');
}

/** Its trial waits for `addon`, through which kernels run. */
async function build(context: SetupContext, folder: string, part: Part, addon?: Promise<void>): Promise<void> {
  const finished = builtFileIn(folder, part);
  const draft = `${finished}.draft`;
  const [compiler = 'c++', ...compilerFlags] = process.env.CXX?.match(/\S+/g) ?? [];
  const program = compiler.includes('/') ? resolve(compiler) : compiler;
  try {
    await runStep(context, {
      title: `Compiling Fulgur's ${nameOf(part)}`,
      command: [program, ...compilerFlags, ...FLAGS, ...sourceArguments(part), '-ldl', '-o', draft],
      cwd: SOURCE_FOLDER,
      remedy: 'It needs a C++17 compiler as `c++` on PATH, or named by CXX.',
    });
    await addon;
    await tryPart(context, folder, part, draft);
    // Synced first: loading a library that a power cut has truncated kills the process.
    await writeFileAtomic(finished, await readFile(draft), { mode: 0o755 });
  } finally {
    await rm(draft, { force: true });
  }
}

export async function compileMissingParts({ progress, signal }: SetupContext, folder: string): Promise<void> {
  const parts = await missingParts(folder);
  if (parts.length === 0) return;
  // They run side by side, as one step.
  progress.step("Compiling Fulgur's addon and CPU kernels");
  const addon = parts.includes('addon') ? build(silent(signal), folder, 'addon') : undefined;
  const builds = parts.map(async (part) => (part === 'addon' ? addon : build(silent(signal), folder, part, addon)));
  const outcomes = await Promise.allSettled(builds);
  signal.throwIfAborted();
  const failure = outcomes.find((outcome) => outcome.status === 'rejected');
  if (failure) progress.notice(`${messageOf(failure.reason)}\nWithout them, training is slower.`);
}
