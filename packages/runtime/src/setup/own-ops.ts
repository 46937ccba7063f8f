// Compiles Fulgur's own CPU ops for a set-up. Training works without them, so a failure is only a notice.
import { existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../errors.js';
import * as library from '../own/library.js';
import { addonIn, nativePackageIn } from './home.js';
import { runStep, type SetupContext } from './steps.js';

// Without contraction, a sum rounds alike wherever it is inlined. A missing symbol must fail at loading,
// and the library's threads outlive any unloading.
const FLAGS = `-std=c++17 -O2 -ffp-contract=off -fno-math-errno -fvisibility=hidden -fPIC -shared -pthread
  -Wl,-z,now,-z,nodelete`.split(/\s+/);

// In a process of its own, as a library that does not fit can crash it.
const TRIAL = `
  const binding = require(process.argv[1]);
  process.dlopen({ exports: {} }, process.argv[2]);
  const zeros = binding.createTensor([2], binding.TF_FLOAT, new Float32Array(2));
  const [halves] = binding.executeOp('FulgurSoftmax', [{ name: 'Floats', type: binding.TF_ATTR_INT, value: 1 }], [zeros], 1);
  require('node:assert').strictEqual(binding.tensorDataSync(halves.id)[0], 0.5);
`;

/** Every instruction set is built, since a set-up is often made on one machine and used on another. */
export function missingOwnOps(folder: string): library.InstructionSet[] {
  const sets = library.CAN_BUILD ? (Object.keys(library.INSTRUCTION_SETS) as library.InstructionSet[]) : [];
  return sets.filter((set) => !existsSync(library.libraryIn(folder, set)));
}

async function build(context: SetupContext, folder: string, set: library.InstructionSet): Promise<void> {
  const deps = join(nativePackageIn(folder), 'deps');
  const finished = library.libraryIn(folder, set);
  const draft = `${finished}.draft`;
  const [compiler = 'c++', ...compilerFlags] = process.env.CXX?.match(/\S+/g) ?? [];
  const step = { title: `Compiling Fulgur's ops for ${set}`, cwd: library.SOURCE_FOLDER };
  const flags = [...compilerFlags, ...FLAGS, ...library.INSTRUCTION_SETS[set].map((feature) => `-m${feature}`)];
  const sources = library.sourceFiles().filter((name) => name.endsWith('.cc'));
  const tensorflow = [
    '-isystem',
    join(deps, 'include'),
    '-L',
    join(deps, 'lib'),
    '-ltensorflow',
    '-ltensorflow_framework',
  ];
  try {
    await runStep(context, {
      ...step,
      command: [compiler, ...flags, ...sources, ...tensorflow, '-o', draft],
      remedy: 'It needs a C++17 compiler as `c++` on PATH, or named by CXX.',
    });
    if (library.runnableSets().includes(set)) {
      await runStep(context, {
        ...step,
        title: `Trying Fulgur's ops for ${set}`,
        command: [process.execPath, '--eval', TRIAL, addonIn(folder), draft],
        remedy: 'They do not run with this libtensorflow.',
      });
    }
    await rename(draft, finished);
  } finally {
    await rm(draft, { force: true });
  }
}

export async function buildOwnOps(context: SetupContext, folder: string): Promise<void> {
  const sets = missingOwnOps(folder);
  if (sets.length === 0) return;
  context.progress.step("Compiling Fulgur's CPU ops");
  // They run side by side, as one step.
  const silent = { ...context, progress: { step() {}, output() {}, notice() {} } };
  const outcomes = await Promise.allSettled(sets.map((set) => build(silent, folder, set)));
  context.signal.throwIfAborted();
  const failure = outcomes.find((outcome) => outcome.status === 'rejected');
  if (failure) context.progress.notice(`${messageOf(failure.reason)}\nWithout them, training on a CPU is slower.`);
}
