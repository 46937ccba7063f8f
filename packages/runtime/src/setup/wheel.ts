// Takes libtensorflow from TensorFlow's Python wheel, whose libraries need no Python.
import { mkdir, rename, rm, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { firstOnPath } from './libtensorflow.js';
import { runStep, type SetupContext } from './steps.js';

const VERSION = '2.22.0';

// Names one file, whichever Python runs pip.
const TAGS = '--platform=manylinux_2_27_x86_64 --python-version=3.11 --implementation=cp --abi=cp311'.split(' ');

/** The names that linkers and `dlopen` ask for, and the sonames that they lead to. */
const LIBRARIES = {
  'libtensorflow.so': 'libtensorflow_cc.so.2',
  'libtensorflow_framework.so': 'libtensorflow_framework.so.2',
};

// The C API's headers with what they include from elsewhere, and the licences.
const OTHER_FILES = [
  'include/tensorflow/c',
  'include/tensorflow/core/common_runtime/next_pluggable_device/c/tf_rendezvous_c_api.h',
  'include/tensorflow/core/platform/ctstring.h',
  'include/tensorflow/core/platform/ctstring_internal.h',
  'include/tsl/platform/ctstring.h',
  'include/tsl/platform/ctstring_internal.h',
  'include/tsl/platform/platform.h',
  'include/xla/tsl/c/tsl_status.h',
  'THIRD_PARTY_NOTICES.txt',
];

/** The first pip on PATH, if the wheel runs on this platform. */
export function findPip(): string | undefined {
  return process.platform === 'linux' && process.arch === 'x64' ? firstOnPath('pip3', 'pip') : undefined;
}

/** Lays the CPU build out in `folder`, and returns the folder that holds its `lib` and `include`. */
export async function fetchWheel(context: SetupContext, pip: string, folder: string): Promise<string> {
  const scratch = join(folder, 'wheel');
  await mkdir(scratch);
  const options = ['--target', scratch, ...TAGS, '--only-binary=:all:', '--no-deps', '--no-compile'];
  await runStep(context, {
    title: `Fetching the CPU build of libtensorflow ${VERSION} with pip`,
    command: [pip, 'install', ...options, `tensorflow-cpu==${VERSION}`],
    cwd: folder,
    // pip unpacks 1.3 GB in TMPDIR, which is often small. The other two settings would make it refuse --target.
    env: { TMPDIR: scratch, PIP_USER: '0', PIP_REQUIRE_VIRTUALENV: '0' },
    remedy: `Check that pip can reach its index and that '${dirname(folder)}' has 2 GB free, or use --libtensorflow DIR.`,
  });

  const prefix = join(folder, 'libtensorflow');
  const keep = async (file: string, as: string) => {
    await mkdir(dirname(join(prefix, as)), { recursive: true });
    await rename(join(scratch, 'tensorflow', file), join(prefix, as));
  };
  for (const file of OTHER_FILES) await keep(file, file);
  for (const [link, soname] of Object.entries(LIBRARIES)) {
    await keep(soname, join('lib', soname));
    await symlink(soname, join(prefix, 'lib', link));
  }
  await rm(scratch, { recursive: true });
  return prefix;
}
