// Compiles Fulgur's own CPU ops for a set-up. Training works without them, so a failure is only a notice.
import { access, readFile, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { messageOf } from '../errors.js';
import {
  CAN_BUILD,
  INSTRUCTION_SETS,
  libraryIn,
  runnableSets,
  SOURCE_FOLDER,
  sourceFiles,
  type InstructionSet,
} from '../own/library.js';
import { addonIn, nativePackageIn } from './home.js';
import { runStep, silent, type SetupContext } from './steps.js';

// Without contraction, a sum rounds alike wherever it is inlined. A missing symbol must fail at loading,
// and the library's threads outlive any unloading.
const FLAGS = `-std=c++17 -O2 -ffp-contract=off -fno-math-errno -fvisibility=hidden -fPIC -shared -pthread
  -Wl,-z,now,-z,nodelete`.split(/\s+/);
const LIBRARIES = ['-ltensorflow', '-ltensorflow_framework'];

// In a process of its own, as a library that does not fit can crash it.
const TRIAL = `
  const binding = require(process.argv[1]);
  process.dlopen({ exports: {} }, process.argv[2]);
  const zeros = binding.createTensor([2], binding.TF_FLOAT, new Float32Array(2));
  const [halves] = binding.executeOp('FulgurSoftmax', [{ name: 'Floats', type: binding.TF_ATTR_INT, value: 1 }], [zeros], 1);
  require('node:assert').strictEqual(binding.tensorDataSync(halves.id)[0], 0.5);
`;

async function tryLibrary(context: SetupContext, folder: string, set: InstructionSet, file: string): Promise<void> {
  await access(file);
  if (!runnableSets().includes(set)) return;
  await runStep(context, {
    title: `Trying Fulgur's ops for ${set}`,
    command: [process.execPath, '--eval', TRIAL, addonIn(folder), file],
    cwd: folder,
    remedy: 'They do not run with this libtensorflow.',
  });
}

/** The builds that are absent or do not run. All are wanted, as a set-up is often made on one machine for another. */
export async function missingOwnOps(folder: string): Promise<InstructionSet[]> {
  const sets = CAN_BUILD ? (Object.keys(INSTRUCTION_SETS) as InstructionSet[]) : [];
  const trials = await Promise.allSettled(sets.map((set) => tryLibrary(silent(), folder, set, libraryIn(folder, set))));
  return sets.filter((_, index) => trials[index]!.status === 'rejected');
}

async function build(context: SetupContext, folder: string, set: InstructionSet): Promise<void> {
  const deps = join(nativePackageIn(folder), 'deps');
  const finished = libraryIn(folder, set);
  const draft = `${finished}.draft`;
  const [compiler = 'c++', ...compilerFlags] = process.env.CXX?.match(/\S+/g) ?? [];
  const flags = [...compilerFlags, ...FLAGS, ...INSTRUCTION_SETS[set].map((feature) => `-m${feature}`)];
  const sources = sourceFiles().filter((name) => name.endsWith('.cc'));
  const tensorflow = ['-isystem', join(deps, 'include'), '-L', join(deps, 'lib'), ...LIBRARIES];
  try {
    await runStep(context, {
      title: `Compiling Fulgur's ops for ${set}`,
      command: [
        compiler.includes('/') ? resolve(compiler) : compiler,
        ...flags,
        ...sources,
        ...tensorflow,
        '-o',
        draft,
      ],
      cwd: SOURCE_FOLDER,
      remedy: 'It needs a C++17 compiler as `c++` on PATH, or named by CXX.',
    });
    await tryLibrary(context, folder, set, draft);
    // Synced first: loading a library that a power cut has truncated kills the process.
    await writeFileAtomic(finished, await readFile(draft), { mode: 0o755 });
  } finally {
    await rm(draft, { force: true });
  }
}

export async function buildOwnOps({ progress, signal }: SetupContext, folder: string): Promise<void> {
  const sets = await missingOwnOps(folder);
  if (sets.length === 0) return;
  // They run side by side, as one step.
  progress.step("Compiling Fulgur's CPU ops");
  const outcomes = await Promise.allSettled(sets.map((set) => build(silent(signal), folder, set)));
  signal.throwIfAborted();
  const failure = outcomes.find((outcome) => outcome.status === 'rejected');
  if (failure) progress.notice(`${messageOf(failure.reason)}\nWithout them, training on a CPU is slower.`);
}
