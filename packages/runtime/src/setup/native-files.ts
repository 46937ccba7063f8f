// Fulgur's addon and its libraries of kernels: where their sources and builds are, and which this processor can run.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { nativePackageIn } from './home.js';

/** The best first. Each has the processor features that it needs, which are also its compiler flags. */
export const INSTRUCTION_SETS = {
  avx512: ['avx2', 'fma', 'f16c', 'avx512f', 'avx512dq', 'avx512vl', 'avx512bw'],
  avx2: ['avx2', 'fma', 'f16c'],
} as const;

export type InstructionSet = keyof typeof INSTRUCTION_SETS;

/** What is compiled separately: the addon, which runs on any processor, and the kernels for each instruction set. */
export type Part = 'addon' | InstructionSet;

const HAS_ADDON = process.platform === 'linux';
const HAS_KERNELS = HAS_ADDON && process.arch === 'x64';

/** Those that can be built for this platform. */
export const PARTS: readonly Part[] = [
  ...(HAS_ADDON ? (['addon'] as const) : []),
  ...(HAS_KERNELS ? (Object.keys(INSTRUCTION_SETS) as InstructionSet[]) : []),
];

export const SOURCE_FOLDER = fileURLToPath(new URL('../../cpp', import.meta.url));

/** Relative to {@link SOURCE_FOLDER}. */
export const sourceFiles = (): string[] =>
  readdirSync(SOURCE_FOLDER, { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(cc|h)$/.test(name))
    .sort();

function hashSources(): string {
  const hash = createHash('sha256');
  for (const name of sourceFiles()) hash.update(readFileSync(join(SOURCE_FOLDER, name)));
  return hash.digest('hex').slice(0, 16);
}

let sourceHash: string | undefined;

/** Named after its sources, since projects on different versions of Fulgur share a set-up. */
export const builtFileIn = (folder: string, part: Part): string =>
  join(folder, `fulgur-${(sourceHash ??= hashSources())}-${part === 'addon' ? 'addon.node' : `${part}.so`}`);

export const libtensorflowIn = (folder: string): string => join(nativePackageIn(folder), 'deps/lib/libtensorflow.so');

/** Those that this processor can run, the best first. */
export function runnableSets(): InstructionSet[] {
  if (!HAS_KERNELS) return [];
  const features = /^flags\s*:(.*)$/m.exec(readFileSync('/proc/cpuinfo', 'utf8'))?.[1]!.split(' ') ?? [];
  return (Object.keys(INSTRUCTION_SETS) as InstructionSet[]).filter((set) =>
    INSTRUCTION_SETS[set].every((feature) => features.includes(feature)),
  );
}
