import { rejects } from 'node:assert/strict';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { currentInstallation } from '@fulgur/runtime/setup';
import { expect } from 'chai';
import { PARTS } from '../../packages/runtime/src/setup/native-files.js';
import { nativePackageIn, pointerFile, runtimeHome } from '../../packages/runtime/src/setup/home.js';
import { runCli } from '../support/cli.js';
import { Sandbox } from './sandbox.js';

describe('setUp', () => {
  let box: Sandbox;
  beforeEach(() => (box = new Sandbox()));
  afterEach(() => box.dispose());

  const withDriver = () => box.program('nvidia-smi', 'echo NVIDIA H100');
  const withoutCudaBuild = () => box.program('micromamba', 'case "$*" in *=cuda*) echo no such build; exit 1;; esac');
  const specs = () => box.calls('micromamba').map((call) => call.split(' ').at(-1));
  const linkedLib = ({ folder }) => readlinkSync(join(nativePackageIn(folder), 'deps/lib'));

  describe("from TensorFlow's wheel", () => {
    const origin = async (options = {}) => {
      const { source, cuda } = (await box.setUp(options)).installation;
      return `${source} ${cuda ? 'cuda' : 'cpu'}`;
    };

    before(function () {
      if (process.platform !== 'linux' || process.arch !== 'x64') this.skip();
    });

    for (const pip of ['pip3', 'pip']) {
      it(`asks ${pip} for one wheel, whatever its Python, in preference to conda`, async () => {
        box.pip(pip);
        const { installation } = await box.setUp();
        expect(box.calls(pip)).to.eql([
          `${pip} install --target ${join(installation.folder, 'wheel')} --platform=manylinux_2_27_x86_64 ` +
            '--python-version=3.11 --implementation=cp --abi=cp311 --only-binary=:all: --no-deps --no-compile ' +
            'tensorflow-cpu==2.22.0',
        ]);
        expect(box.calls('micromamba')).to.eql([]);
        expect(currentInstallation()).to.eql({ folder: installation.folder, source: 'wheel', cuda: false });
      });
    }

    it('keeps the libraries under the names that are asked for, the C headers and the licences, and no more', async () => {
      box.pip();
      const { folder } = (await box.setUp()).installation;
      const dependency = (file: string) => readFileSync(join(nativePackageIn(folder), 'deps', file), 'utf8');
      for (const name of ['libtensorflow.so', 'libtensorflow_cc.so.2'])
        expect(dependency(`lib/${name}`)).to.equal('libtensorflow_cc.so.2');
      for (const name of ['libtensorflow_framework.so', 'libtensorflow_framework.so.2'])
        expect(dependency(`lib/${name}`)).to.equal('libtensorflow_framework.so.2');
      expect(dependency('include/tensorflow/c/c_api.h')).to.equal('include/tensorflow/c/c_api.h');
      const kept = readdirSync(folder, { recursive: true }).join('\n');
      expect(kept).to.include('THIRD_PARTY_NOTICES.txt');
      expect(kept).not.to.match(/__init__|Eigen/);
    });

    it('leaves CUDA builds and --installer their routes', async () => {
      box.pip();
      withDriver();
      expect(await origin()).to.equal('conda-forge cuda');
      expect(await origin({ gpu: false })).to.equal('wheel cpu');
      expect(await origin({ gpu: false, installer: true })).to.equal('installer cpu');
      rmSync(box.path('bin/micromamba'));
      expect(await origin({ force: true })).to.equal('installer cuda');
    });

    it('is the CPU build that is settled for', async () => {
      box.pip();
      withDriver();
      withoutCudaBuild();
      expect(await origin()).to.equal('wheel cpu');
      expect(box.notices.join()).to.match(/no such build[^]*Taking the CPU build/);
    });

    it('replaces a working set-up from conda-forge only when forced', async () => {
      await box.setUp();
      box.pip();
      expect(await origin()).to.equal('conda-forge cpu');
      expect(await origin({ force: true })).to.equal('wheel cpu');
    });

    it("fails with pip's own words, and leaves nothing behind", async () => {
      box.pip('pip3', 'echo "No matching distribution" >&2; exit 1');
      await rejects(box.setUp(), { code: 'SETUP_FAILED', message: /pip can reach[^]*No matching distribution/ });
      expect(box.builds()).to.eql([]);
    });
  });

  describe('from conda-forge', () => {
    for (const client of ['micromamba', 'mamba', 'conda']) {
      it(`asks ${client} for that channel alone`, async () => {
        rmSync(box.path('bin/micromamba'));
        box.program(client, '');
        const { installation } = await box.setUp();
        const prefix = join(installation.folder, 'env');
        expect(box.calls(client)).to.eql([
          `${client} create --yes --prefix ${prefix} --override-channels --channel conda-forge libtensorflow=2.15.0=cpu*`,
        ]);
        expect(linkedLib(installation)).to.equal(join(prefix, 'lib'));
        expect(currentInstallation()).to.eql(installation);
      });
    }

    it('takes a CUDA build when there is a driver, unless told otherwise', async () => {
      withDriver();
      expect((await box.setUp()).installation.cuda).to.equal(true);
      expect((await box.setUp({ gpu: false })).installation.cuda).to.equal(false);
      expect(specs()).to.eql(['libtensorflow=2.15.0=cuda*', 'libtensorflow=2.15.0=cpu*']);
    });

    it('lets the solver take a CUDA build that was asked for with no driver', async () => {
      box.program('micromamba', '[ -n "$CONDA_OVERRIDE_CUDA" ]');
      expect((await box.setUp({ gpu: true })).installation.cuda).to.equal(true);
    });

    it('settles for a CPU build, saying so, only if CUDA was not asked for', async () => {
      withDriver();
      withoutCudaBuild();
      await rejects(box.setUp({ gpu: true }), { code: 'SETUP_FAILED', message: /CUDA build[^]*no such build/ });
      expect((await box.setUp()).installation.cuda).to.equal(false);
      expect(box.notices.join()).to.match(/no such build[^]*Taking the CPU build/);
    });
  });

  it("runs the package's installer when neither pip nor a conda client is on PATH", async () => {
    rmSync(box.path('bin/micromamba'));
    await box.setUp();
    await box.setUp({ gpu: true });
    expect(box.calls('npm run')).to.eql(['npm run installer -- cpu download', 'npm run installer -- gpu download']);
  });

  it('prefers a given libtensorflow, and names what a wrong folder lacks', async () => {
    const libtensorflow = box.path('my tf');
    box.write('my tf/lib/libtensorflow.so', '');
    box.write('my tf/lib/libtensorflow.2.dylib', '');
    await rejects(box.setUp({ libtensorflow }), { code: 'LIBTENSORFLOW_NOT_FOUND', message: /no include.*c_api\.h/ });
    box.write('my tf/include/tensorflow/c/c_api.h', '');
    const { installation } = await box.setUp({ libtensorflow });
    expect(linkedLib(installation)).to.equal(join(libtensorflow, 'lib'));
    expect(box.calls('micromamba')).to.eql([]);
    expect((await box.setUp({ libtensorflow })).built).to.equal(false);
  });

  it('builds again only if forced or broken, keeping one earlier build at most', async () => {
    const first = await box.setUp();
    expect(await box.setUp()).to.eql({ ...first, built: false });
    const forced = await box.setUp({ force: true });
    rmSync(nativePackageIn(forced.installation.folder), { recursive: true });
    const repaired = await box.setUp();
    expect(box.builds()).to.have.members([forced.installation.folder, repaired.installation.folder]);
    writeFileSync(pointerFile(), '{"fol');
    expect((await box.setUp()).built).to.equal(true);
  });

  it('keeps the working set-up when a new one fails', async () => {
    const { installation } = await box.setUp();
    box.write('addon.js', 'process.kill(process.pid, "SIGKILL")');
    await rejects(box.setUp({ force: true }), { code: 'SETUP_FAILED', message: /does not run on this machine/ });
    box.npm('echo "g++: not found" >&2; exit 2');
    await rejects(box.setUp({ force: true }), { code: 'SETUP_FAILED', message: /C\+\+ compiler[^]*g\+\+: not found/ });
    rmSync(box.path('bin/npm'));
    await rejects(box.setUp({ force: true }), { code: 'SETUP_FAILED', message: /npm is on PATH[^]*ENOENT/ });
    expect(currentInstallation()).to.eql(installation);
    expect(box.builds()).to.eql([installation.folder]);
  });

  it('works without the addon and kernels when they do not compile, and adds them later without building again', async function () {
    if (PARTS.length === 0) this.skip();
    box.compiler('echo "no such header" >&2; exit 1');
    const { installation } = await box.setUp();
    expect(box.notices.join()).to.match(/Compiling Fulgur's addon.*failed[^]*no such header[^]*slower/);
    const libraries = () => readdirSync(installation.folder).filter((name) => name.startsWith('fulgur-'));
    expect(libraries()).to.eql([]);

    box.compiler();
    expect(await box.setUp()).to.eql({ installation, built: false });
    expect(libraries().map((name) => name.split('-').at(-1))).to.have.members(
      PARTS.map((part) => (part === 'addon' ? 'addon.node' : `${part}.so`)),
    );
    const compilations = box.calls('c++').length;
    await box.setUp();
    expect(box.calls('c++')).to.have.length(compilations);
  });

  it('names FULGUR_HOME when the home cannot be made', async () => {
    box.write('home', 'a file');
    await rejects(box.setUp(), { code: 'SETUP_FAILED', message: /ENOTDIR.*FULGUR_HOME/ });
  });

  it('compiles elsewhere for a home with spaces, or says that it cannot', async () => {
    process.env.FULGUR_HOME = box.path('my home');
    mkdirSync((process.env.TMPDIR = box.path('my tmp')));
    await rejects(box.setUp(), { code: 'SETUP_FAILED', message: /Set TMPDIR/ });
    mkdirSync((process.env.TMPDIR = box.path('tmp')));
    box.npm('case "$PWD" in *" "*) exit 1;; esac');
    const { installation } = await box.setUp();
    expect(linkedLib(installation)).to.equal(join(installation.folder, 'env/lib'));
    expect(readdirSync(box.path('tmp'))).to.eql([]);
  });

  it('builds once for two set-ups at the same time', async () => {
    const [one, other] = await Promise.all([box.setUp(), box.setUp()]);
    expect([one.built, other.built]).to.have.members([true, false]);
    expect(box.builds()).to.eql([one.installation.folder]);
    expect(other.installation).to.eql(one.installation);
    expect(box.steps).to.include('Waiting for another set-up to finish');
  });

  it('survives a killed set-up, and clears up after it', async () => {
    const { installation } = await box.setUp();
    box.npm('touch "$ROOT/compiling"; sleep 60');
    const victim = runCli(['setup', '--force'], { detached: true });
    while (!existsSync(box.path('compiling')) && victim.exitCode === null) await setTimeout(20);
    process.kill(-victim.pid, 'SIGKILL');
    await victim;
    expect(box.builds()).to.have.length(2);
    expect(await box.setUp()).to.eql({ installation, built: false });

    box.npm();
    // Spares the test the wait for the dead process's lock to expire.
    const earlier = new Date(Date.now() - 11_000);
    utimesSync(`${runtimeHome()}.lock`, earlier, earlier);
    const next = await box.setUp({ force: true });
    expect(box.builds()).to.have.members([installation.folder, next.installation.folder]);
  });
});
