// Lints the sources of the own ops: their format, and the compiler's warnings for each instruction set.
import { join } from 'node:path';
import { execa } from 'execa';
import { INSTRUCTION_SETS, SOURCE_FOLDER, sourceFiles } from '../packages/runtime/dist/own/library.js';
import { currentInstallation, nativePackageIn } from '../packages/runtime/dist/setup/home.js';

const run = execa({ cwd: SOURCE_FOLDER, stdio: 'inherit' });
const headers = join(nativePackageIn(currentInstallation().folder), 'deps/include');
const sources = sourceFiles().filter((name) => name.endsWith('.cc'));
const WARNINGS = ['-Wall', '-Wextra', '-Wshadow=local', '-Werror'];

await run`clang-format --dry-run --Werror ${sourceFiles()}`;
await Promise.all(
  Object.values(INSTRUCTION_SETS).map((features) => {
    const flags = features.map((feature) => `-m${feature}`);
    return run`c++ -std=c++17 -fsyntax-only ${WARNINGS} ${flags} -isystem ${headers} ${sources}`;
  }),
);
