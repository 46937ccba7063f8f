// The library of Fulgur's own CPU ops: where its sources and builds are, and which build this processor can run.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describeValue, FulgurError, messageOf } from '../errors.js';

/** The best first. Each has the processor features that it needs, which are also its compiler flags. */
export const INSTRUCTION_SETS = {
  avx512: ['avx2', 'fma', 'f16c', 'avx512f', 'avx512dq', 'avx512vl', 'avx512bw'],
  avx2: ['avx2', 'fma', 'f16c'],
} as const;

export type InstructionSet = keyof typeof INSTRUCTION_SETS;

export const SOURCE_FOLDER = fileURLToPath(new URL('../../cpp', import.meta.url));
export const CAN_BUILD = process.platform === 'linux' && process.arch === 'x64';

export const sourceFiles = (): string[] =>
  readdirSync(SOURCE_FOLDER)
    .filter((name) => /\.(cc|h)$/.test(name))
    .sort();

function hashSources(): string {
  const hash = createHash('sha256');
  for (const name of sourceFiles()) hash.update(readFileSync(join(SOURCE_FOLDER, name)));
  return hash.digest('hex').slice(0, 16);
}

let sourceHash: string | undefined;

/** Named after its sources, since projects on different versions of Fulgur share a set-up. */
export const libraryIn = (folder: string, set: InstructionSet): string =>
  join(folder, `ops-${(sourceHash ??= hashSources())}-${set}.node`);

/** Those that this processor can run, the best first. */
export function runnableSets(): InstructionSet[] {
  if (!CAN_BUILD) return [];
  const features = /^flags\s*:(.*)$/m.exec(readFileSync('/proc/cpuinfo', 'utf8'))?.[1]!.split(' ') ?? [];
  return (Object.keys(INSTRUCTION_SETS) as InstructionSet[]).filter((set) =>
    INSTRUCTION_SETS[set].every((feature) => features.includes(feature)),
  );
}

/** What cpp/addon.cc exports, once it is loaded. */
export const ownAddon: { asWorker?: <T>(fn: () => T) => T } = {};

/** The build that is loaded, or why none is. */
export type OwnOpsStatus = { instructionSet: InstructionSet } | { absence: string; needsSetup?: true };

/** What FULGUR_CPU_OPS asks for. */
export function wantedOps(): InstructionSet | 'tensorflow' | undefined {
  const wanted = process.env.FULGUR_CPU_OPS || undefined;
  if (wanted === undefined || wanted === 'avx2' || wanted === 'tensorflow') return wanted;
  throw new FulgurError(
    'INVALID_OPTION',
    `FULGUR_CPU_OPS must be 'avx2', 'tensorflow' or unset, not ${describeValue(wanted)}.`,
  );
}

/** Adds the ops to the TensorFlow that is loaded, which must be that of the set-up in `folder`. */
export function loadOwnOps(folder: string, wanted: ReturnType<typeof wantedOps>): OwnOpsStatus {
  if (wanted === 'tensorflow') return { absence: 'FULGUR_CPU_OPS=tensorflow is set.' };
  try {
    const runnable = runnableSets().filter((set) => set === (wanted ?? set));
    if (runnable.length === 0) return { absence: 'they need Linux and an x86-64 processor with AVX2.' };
    const instructionSet = runnable.find((set) => existsSync(libraryIn(folder, set)));
    if (!instructionSet) return { absence: 'they are not compiled for this version.', needsSetup: true };
    process.dlopen({ exports: ownAddon }, libraryIn(folder, instructionSet));
    return { instructionSet };
  } catch (error) {
    return { absence: `they did not load: ${messageOf(error)}.`, needsSetup: true };
  }
}
