// Finds or fetches libtensorflow: a folder holding `lib` and `include`.
import { existsSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import which from 'which';
import { FulgurError } from '../base/errors.js';
import { nvidiaGpus } from './nvidia.js';
import { runStep, type SetupContext } from './steps.js';

// Later builds need a newer libstdc++ than the one that Node has already loaded on Debian 12.
const VERSION = '2.15.0';

/** The real path of a user's libtensorflow folder, after checking that it is one. */
export function checkLibtensorflow(folder: string): string {
  const library = process.platform === 'darwin' ? 'lib/libtensorflow.2.dylib' : 'lib/libtensorflow.so';
  const missing = [library, 'include/tensorflow/c/c_api.h'].filter((file) => !existsSync(resolve(folder, file)));
  if (missing.length === 0) return realpathSync(folder);
  throw new FulgurError(
    'LIBTENSORFLOW_NOT_FOUND',
    `There is no ${missing.join(' and no ')} in '${resolve(folder)}'. ` +
      "Give --libtensorflow the folder that holds TensorFlow's C library in `lib` and its headers in `include`.",
  );
}

/** The first of these programs that is on PATH. */
export function firstOnPath(...names: string[]): string | undefined {
  const found = names.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  return found ? resolve(found) : undefined;
}

/** The first conda client on PATH. conda-forge has no libtensorflow for Windows. */
export function findConda(): string | undefined {
  return process.platform === 'win32' ? undefined : firstOnPath('micromamba', 'mamba', 'conda');
}

/** Creates a conda environment in `folder`, and returns its prefix. A failure leaves nothing behind. */
export async function fetchFromCondaForge(
  context: SetupContext,
  conda: string,
  folder: string,
  cuda: boolean,
): Promise<string> {
  const prefix = join(folder, 'env');
  const spec = `libtensorflow=${VERSION}=${cuda ? 'cuda' : 'cpu'}*`;
  try {
    await runStep(context, {
      title: `Fetching the ${cuda ? 'CUDA' : 'CPU'} build of libtensorflow ${VERSION} from conda-forge`,
      command: [conda, 'create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', spec],
      cwd: folder,
      // The solver refuses CUDA builds where it sees no driver, as on a login node or in an image being built.
      env: cuda && nvidiaGpus().length === 0 ? { CONDA_OVERRIDE_CUDA: process.env.CONDA_OVERRIDE_CUDA ?? '12.0' } : {},
      remedy: 'Check that conda-forge can be reached and has this build, or use --libtensorflow DIR or --installer.',
    });
  } catch (error) {
    await rm(prefix, { recursive: true, force: true });
    throw error;
  }
  return prefix;
}
