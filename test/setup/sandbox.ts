import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { currentInstallation, setUp } from '@fulgur/runtime/setup';
import { runtimeHome } from '../../packages/runtime/src/setup/home.js';

/** This machine's own set-up, which tests only read. */
export const realInstallation = currentInstallation();

// Enough of the stock binding's surface to pass its trial.
const ADDON = `
  let value;
  exports.createTensor = (shape, dtype, data) => { value = data[0]; };
  exports.executeOp = () => { value *= value; return [{}]; };
  exports.tensorDataSync = () => [value];
`;

// Has Node take the stand-in compiler's empty output for Fulgur's addon, and pass the trials with it.
const STAND_IN_LOADER = `
  const { dlopen } = process;
  process.dlopen = (module, file, ...rest) => {
    if (require('node:fs').statSync(file).size > 0) return dlopen(module, file, ...rest);
    const nothing = () => {};
    Object.assign(module.exports, { open: nothing, loadKernels: nothing, createTensor: nothing });
    Object.assign(module.exports, { executeOp: () => [{}], tensorDataSync: () => [0.5] });
  };
`;

const WHEEL = [
  '__init__.py',
  'libtensorflow_cc.so.2',
  'libtensorflow_framework.so.2',
  'THIRD_PARTY_NOTICES.txt',
  'include/Eigen/Core',
  'include/tensorflow/c/c_api.h',
  'include/tensorflow/core/common_runtime/next_pluggable_device/c/tf_rendezvous_c_api.h',
  'include/tensorflow/core/platform/ctstring.h',
  'include/tensorflow/core/platform/ctstring_internal.h',
  'include/tsl/platform/ctstring.h',
  'include/tsl/platform/ctstring_internal.h',
  'include/tsl/platform/platform.h',
  'include/xla/tsl/c/tsl_status.h',
];

/** A home and a PATH of its own, holding only stand-in programs, so that nothing can reach the network. */
export class Sandbox {
  readonly #saved = Object.fromEntries(
    ['PATH', 'FULGUR_HOME', 'TMPDIR', 'CXX', 'NODE_OPTIONS'].map((name) => [name, process.env[name]]),
  );
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), 'fulgur-test-')));
  readonly steps: string[] = [];
  readonly notices: string[] = [];

  constructor() {
    process.env.FULGUR_HOME = this.path('home');
    process.env.PATH = this.path('bin');
    delete process.env.CXX;
    this.write('addon.js', ADDON);
    process.env.NODE_OPTIONS = `--require ${JSON.stringify(this.write('loader.cjs', STAND_IN_LOADER))}`;
    this.program('micromamba', 'mkdir -p "$4/lib" "$4/include"');
    this.npm();
    this.compiler();
  }

  dispose() {
    for (const [name, value] of Object.entries(this.#saved)) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    rmSync(this.root, { recursive: true, force: true });
  }

  path(...parts: string[]) {
    return join(this.root, ...parts);
  }

  write(name: string, text: string, mode = 0o644) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text, { mode });
    return this.path(name);
  }

  /** Puts a shell script on PATH. It sees the real PATH, and the sandbox as $ROOT. */
  program(name: string, script: string) {
    const head = `#!/bin/sh\nPATH='${this.#saved.PATH}' ROOT='${this.root}'\necho "${name} $*" >> "$ROOT/calls"`;
    this.write(`bin/${name}`, `${head}\n${script}\n`, 0o755);
  }

  /** An npm whose `run` does `first`, then leaves a stand-in addon. */
  npm(first = '') {
    const lib = 'node_modules/@tensorflow/tfjs-node-gpu/lib/napi-v8';
    this.program(
      'npm',
      `[ "$1" = run ] || exit 0\n${first}\nmkdir -p ${lib}\ncp "$ROOT/addon.js" ${lib}/tfjs_binding.js`,
    );
  }

  /** A pip that does `first`, then unpacks a stand-in wheel into its `--target`. */
  pip(name = 'pip3', first = '') {
    for (const file of WHEEL) this.write(`wheel/tensorflow/${file}`, file);
    this.program(name, `${first}\ncp -R "$ROOT/wheel/tensorflow" "$3"`);
  }

  /** A C++ compiler that does `first`, then leaves an empty output. */
  compiler(first = '') {
    this.program('c++', `${first}\nfor output; do :; done\ntouch "$output"`);
  }

  /** The command lines that a stand-in was run with. */
  calls(name: string) {
    const lines = existsSync(this.path('calls')) ? readFileSync(this.path('calls'), 'utf8').split('\n') : [];
    return lines.filter((line) => line.startsWith(`${name} `));
  }

  builds() {
    const names = readdirSync(runtimeHome()).filter((name) => name !== 'current.json');
    return names.map((name) => join(runtimeHome(), name));
  }

  setUp(options = {}) {
    return setUp(options, {
      step: (title) => this.steps.push(title),
      notice: (message) => this.notices.push(message),
      output() {},
    });
  }
}
