// Where set-ups live. Each is built in a folder of its own and never moved, because conda environments are not
// relocatable. `current.json` names the one in use, and is replaced atomically once a build has been seen to work.
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import envPaths from 'env-paths';

export const TFJS_VERSION = '4.22.0';
export const NATIVE_PACKAGE = '@tensorflow/tfjs-node-gpu';

/** The packages that the native one must share with Fulgur: a second copy would have a second engine. */
export const SHARED_PACKAGES = ['@tensorflow/tfjs', '@tensorflow/tfjs-core'] as const;

/** A finished set-up. */
export interface Installation {
  folder: string;
  /** Where libtensorflow came from. */
  source: 'folder' | 'wheel' | 'conda-forge' | 'installer';
  /** The folder given as `--libtensorflow`. */
  libtensorflow?: string;
  /** Whether libtensorflow is a CUDA build. Unknown for one that the user supplied. */
  cuda?: boolean;
}

/** The folder that holds this platform's builds. Machines of several kinds may share one home folder. */
export function runtimeHome(): string {
  const home = process.env.FULGUR_HOME || envPaths('fulgur', { suffix: '' }).cache;
  return resolve(home, `tfjs-${TFJS_VERSION}-${process.platform}-${process.arch}`);
}

export const pointerFile = (): string => join(runtimeHome(), 'current.json');

export const nativePackageIn = (folder: string): string => join(folder, 'node_modules', NATIVE_PACKAGE);

/** tfjs-node-gpu's own binding, within its package. */
export const STOCK_BINDING = 'lib/napi-v8/tfjs_binding';

export const addonIn = (folder: string): string => join(nativePackageIn(folder), STOCK_BINDING);

/** The set-up in use. An unreadable pointer counts as none, since the remedy is the same. */
export function currentInstallation(): Installation | undefined {
  try {
    const installation = JSON.parse(readFileSync(pointerFile(), 'utf8')) as Installation;
    return { ...installation, folder: resolve(runtimeHome(), installation.folder) };
  } catch {
    return undefined;
  }
}
