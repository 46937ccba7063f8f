// Lints the C++: its format, and the compiler's warnings for each part that is built.
import { execa } from 'execa';
import { sourceArguments } from '../packages/runtime/dist/setup/compile.js';
import { PARTS, SOURCE_FOLDER, sourceFiles } from '../packages/runtime/dist/setup/native-files.js';

const run = execa({ cwd: SOURCE_FOLDER, stdio: 'inherit' });
const WARNINGS = ['-Wall', '-Wextra', '-Wshadow=local', '-Werror'];

await run`clang-format --dry-run --Werror ${sourceFiles()}`;
await Promise.all(PARTS.map((part) => run`c++ -fsyntax-only ${WARNINGS} ${sourceArguments(part)}`));
