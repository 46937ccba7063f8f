// Decides whether a set-up is needed and by which route, and publishes it once it works.
import { chmod, mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { FulgurError, messageOf } from '../base/errors.js';
import { buildAgainst, runInstaller, tryAddon } from './addon.js';
import { currentInstallation, pointerFile, runtimeHome, type Installation } from './home.js';
import { checkLibtensorflow, fetchFromCondaForge, findConda } from './libtensorflow.js';
import { exclusively } from './lock.js';
import { nvidiaGpus } from './nvidia.js';
import { compileMissingParts, missingParts } from './compile.js';
import { silent, type SetupContext, type SetupProgress } from './steps.js';
import { fetchWheel, findPip } from './wheel.js';

export interface SetupOptions {
  /** A folder holding libtensorflow's `lib` and `include`, to use instead of fetching one. */
  libtensorflow?: string;
  /** Use the package's own installer even though pip or a conda client is on PATH. */
  installer?: boolean;
  /** Whether to fetch a CUDA build. By default, if an NVIDIA driver is present. */
  gpu?: boolean;
  /** Build again even though the present set-up works. */
  force?: boolean;
}

export interface SetupResult {
  installation: Installation;
  /** False if a working set-up that fits the options was there already. */
  built: boolean;
}

const BUILD_PREFIX = 'build-';

/** Makes the native runtime work for this user. Until it succeeds, the previous set-up stays in use. */
export async function setUp(options: SetupOptions, progress: SetupProgress): Promise<SetupResult> {
  const libtensorflow = options.libtensorflow === undefined ? undefined : checkLibtensorflow(options.libtensorflow);
  const wanted = { ...options, libtensorflow };
  const home = runtimeHome();
  try {
    // Looked for without the lock first, so that a read-only home is enough when there is nothing to do.
    const ready = await reusable(wanted);
    if (ready) {
      await completeParts(ready.installation, progress);
      return ready;
    }
    await mkdir(home, { recursive: true });
    return await exclusively(home, progress, async (context) => (await reusable(wanted)) ?? build(context, wanted));
  } catch (cause) {
    if (!(cause instanceof Error && 'syscall' in cause)) throw cause;
    const remedy = 'Set FULGUR_HOME to a folder that you can write to, with 2 GB free.';
    throw new FulgurError('SETUP_FAILED', `Cannot set up in '${home}': ${messageOf(cause)}. ${remedy}`, { cause });
  }
}

/** A set-up made by another version of Fulgur lacks only these. It still works where they cannot be added. */
async function completeParts({ folder }: Installation, progress: SetupProgress): Promise<void> {
  if ((await missingParts(folder)).length === 0) return;
  try {
    await exclusively(runtimeHome(), progress, (context) => compileMissingParts(context, folder));
  } catch (error) {
    progress.notice(`Fulgur's addon and CPU kernels cannot be added to '${folder}': ${messageOf(error)}`);
  }
}

async function reusable(options: SetupOptions): Promise<SetupResult | undefined> {
  const installation = currentInstallation();
  if (!installation || options.force || !fits(installation, options)) return undefined;
  return tryAddon(silent(), installation.folder).then(
    () => ({ installation, built: false }),
    () => undefined,
  );
}

function fits(installation: Installation, { libtensorflow, installer, gpu }: SetupOptions): boolean {
  if (libtensorflow) return installation.libtensorflow === libtensorflow;
  if (installer && installation.source !== 'installer') return false;
  return gpu === undefined || installation.cuda === gpu;
}

async function build(context: SetupContext, options: SetupOptions): Promise<SetupResult> {
  await removeUnusedBuilds();
  const folder = await mkdtemp(join(runtimeHome(), BUILD_PREFIX));
  try {
    // A temporary folder starts out private, but an image's set-up is often made by one user and run by another.
    await chmod(folder, 0o755);
    const origin = await install(context, folder, options);
    await tryAddon(context, folder);
    await compileMissingParts(context, folder);
    await writeFileAtomic(pointerFile(), JSON.stringify({ folder: basename(folder), ...origin }));
    return { installation: { folder, ...origin }, built: true };
  } catch (error) {
    await removeBuild(folder);
    throw error;
  }
}

async function install(
  context: SetupContext,
  folder: string,
  { libtensorflow, installer, gpu }: SetupOptions,
): Promise<Omit<Installation, 'folder'>> {
  if (libtensorflow) {
    await buildAgainst(context, folder, libtensorflow);
    return { source: 'folder', libtensorflow };
  }
  let cuda = gpu ?? nvidiaGpus().length > 0;
  const conda = installer ? undefined : findConda();
  let prefix: string | undefined;
  if (cuda && conda) {
    try {
      prefix = await fetchFromCondaForge(context, conda, folder, true);
    } catch (error) {
      if (gpu || context.signal.aborted) throw error;
      context.progress.notice(`${messageOf(error)}\nTaking the CPU build. \`npx fulgur setup --gpu\` tries again.`);
      cuda = false;
    }
  }
  const pip = installer || cuda ? undefined : findPip();
  if (pip) {
    await buildAgainst(context, folder, await fetchWheel(context, pip, folder));
    return { source: 'wheel', cuda };
  }
  if (conda) {
    await buildAgainst(context, folder, prefix ?? (await fetchFromCondaForge(context, conda, folder, false)));
    return { source: 'conda-forge', cuda };
  }
  await runInstaller(context, folder, cuda);
  return { source: 'installer', cuda };
}

/** Done before a build rather than after it, so that programs running on the build being replaced keep their files. */
async function removeUnusedBuilds(): Promise<void> {
  const inUse = currentInstallation()?.folder;
  for (const name of await readdir(runtimeHome())) {
    const folder = join(runtimeHome(), name);
    if (name.startsWith(BUILD_PREFIX) && folder !== inUse) await removeBuild(folder);
  }
}

/** A killed set-up's compiler may still be writing there. Whatever cannot be removed now goes next time. */
function removeBuild(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true }).catch(() => {});
}
