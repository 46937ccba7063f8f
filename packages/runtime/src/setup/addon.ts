// Installs tfjs-node-gpu into a folder and gives it a working addon.
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { FulgurError } from '../base/errors.js';
import { addonIn, NATIVE_PACKAGE, nativePackageIn, SHARED_PACKAGES, TFJS_VERSION } from './home.js';
import { runStep, type SetupContext } from './steps.js';

const BUILD_TOOLS = 'Compiling needs python3, make and a C++ compiler on PATH.';

// Through `npm run`, which puts node-pre-gyp on PATH and hands it npm's settings.
const SCRIPTS = {
  compile: `cd node_modules/${NATIVE_PACKAGE} && node-pre-gyp install --build-from-source`,
  installer: `cd node_modules/${NATIVE_PACKAGE} && node scripts/install.js`,
};

// The addon alone, without tfjs. It runs in a process of its own, as a library that does not fit can crash it.
const TRIAL = `
  const binding = require(process.argv[1]);
  const three = binding.createTensor([], binding.TF_FLOAT, Float32Array.of(3));
  const [square] = binding.executeOp('Square', [{ name: 'T', type: binding.TF_ATTR_TYPE, value: binding.TF_FLOAT }], [three], 1);
  require('node:assert').strictEqual(binding.tensorDataSync(square.id)[0], 9);
`;

/** Compiles the addon against the libtensorflow in `prefix`, which must then stay where it is. */
export function buildAgainst(context: SetupContext, folder: string, prefix: string): Promise<void> {
  return withPackage(context, folder, async (cwd) => {
    const deps = join(nativePackageIn(cwd), 'deps');
    await mkdir(deps, { recursive: true });
    for (const name of ['lib', 'include']) await symlink(join(prefix, name), join(deps, name), 'junction');
    const command = ['npm', 'run', 'compile'] as const;
    await runStep(context, { title: 'Compiling the addon', command, cwd, env: localHeaders(), remedy: BUILD_TOOLS });
  });
}

/** Lets the package download its own libtensorflow and addon. */
export function runInstaller(context: SetupContext, folder: string, cuda: boolean): Promise<void> {
  return withPackage(context, folder, (cwd) =>
    runStep(context, {
      title: `Running the package's own installer for the ${cuda ? 'GPU' : 'CPU'}`,
      command: ['npm', 'run', 'installer', '--', cuda ? 'gpu' : 'cpu', 'download'],
      cwd,
      env: localHeaders(),
      remedy: `If its downloads are blocked, put pip on PATH or use --libtensorflow DIR. ${BUILD_TOOLS}`,
    }),
  );
}

/** Throws unless the addon in `folder` loads and computes. */
export function tryAddon(context: SetupContext, folder: string): Promise<void> {
  return runStep(context, {
    title: 'Trying the runtime',
    command: [process.execPath, '--eval', TRIAL, addonIn(folder)],
    cwd: dirname(folder),
    remedy: 'This libtensorflow does not run on this machine: give another with --libtensorflow DIR.',
  });
}

/** Installs the package without its scripts, and calls `build` with the folder it is in. The result ends in `folder`. */
async function withPackage(context: SetupContext, folder: string, build: (cwd: string) => Promise<void>) {
  const cwd = await plainFolderFor(folder);
  try {
    await writeManifests(cwd);
    await runStep(context, {
      title: `Installing ${NATIVE_PACKAGE} ${TFJS_VERSION}`,
      command: ['npm', 'install', '--ignore-scripts', '--install-links', '--no-global', '--no-audit', '--no-fund'],
      cwd,
      remedy: 'Check that npm is on PATH and can reach its registry.',
    });
    await build(cwd);
    if (cwd !== folder) await cp(cwd, folder, { recursive: true, verbatimSymlinks: true });
  } finally {
    if (cwd !== folder) await rm(cwd, { recursive: true, force: true });
  }
}

/**
 * The package's makefile leaves paths unquoted, so a space or a quote in one breaks it. The finished addon can be
 * moved, so such a folder's is built in a temporary one.
 */
async function plainFolderFor(folder: string): Promise<string> {
  const isPlain = (path: string) => process.platform === 'win32' || /^[\w/.@+-]+$/.test(path);
  if (isPlain(await realpath(folder))) return folder;
  const temporary = await realpath(tmpdir());
  if (isPlain(temporary)) return mkdtemp(join(temporary, 'fulgur-build-'));
  throw new FulgurError(
    'SETUP_FAILED',
    `The addon cannot be compiled in '${dirname(folder)}' or '${temporary}'. ` +
      'Set TMPDIR to a folder whose path has only letters, digits and the characters _ . @ + -',
  );
}

/** Empty packages take the place of tfjs (290 MB), since the loader substitutes the project's own copy. */
async function writeManifests(folder: string): Promise<void> {
  const dependencies: Record<string, string> = { [NATIVE_PACKAGE]: TFJS_VERSION };
  for (const name of SHARED_PACKAGES) {
    const placeholder = join(folder, 'placeholders', name);
    await mkdir(placeholder, { recursive: true });
    await writeFile(join(placeholder, 'package.json'), JSON.stringify({ name, version: TFJS_VERSION }));
    await writeFile(join(placeholder, 'index.js'), '');
    dependencies[name] = `file:placeholders/${name}`;
  }
  await writeFile(join(folder, 'package.json'), JSON.stringify({ private: true, scripts: SCRIPTS, dependencies }));
}

/** Spares node-gyp a download, which closed networks block, when Node came with its headers. */
function localHeaders(): Record<string, string> {
  const prefix = dirname(dirname(process.execPath));
  const usable = existsSync(join(prefix, 'include/node/node_api.h')) && !process.env.npm_config_nodedir;
  return usable ? { npm_config_nodedir: prefix } : {};
}
