import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'chai';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { cpuQuota } from '../src/backend/cpu-quota.js';
import { prepareEnvironment } from '../src/backend/environment.js';

function prepared(given, { cpus = 16, allowedCpus = 16, quota = Infinity, gpus = 0 } = {}) {
  const env = { ...given };
  prepareEnvironment(env, { cpus: () => cpus, allowedCpus: () => allowedCpus, quota: () => quota, gpus: () => gpus });
  return env;
}

const mpirun = (rank, size) => ({ OMPI_COMM_WORLD_LOCAL_RANK: `${rank}`, OMPI_COMM_WORLD_LOCAL_SIZE: `${size}` });
const threads = (env, hardware?) => prepared(env, hardware).TF_NUM_INTRAOP_THREADS;

describe("TensorFlow's environment", () => {
  it('turns oneDNN on, and leaves a lone process the whole machine', () => {
    for (const given of [{}, mpirun(0, 1), { SLURM_LOCALID: '0', SLURM_NODEID: '0', SLURM_TASKS_PER_NODE: '4' }]) {
      const env = prepared(given, { gpus: 2 });
      expect(env.TF_ENABLE_ONEDNN_OPTS).to.equal('1');
      expect(env).not.to.have.any.keys('TF_NUM_INTRAOP_THREADS', 'TF_NUM_INTEROP_THREADS', 'CUDA_VISIBLE_DEVICES');
    }
  });

  it("follows a container's quota, and shares it among the ranks that a process launches", () => {
    const launcher = prepared({}, { quota: 3.5 });
    expect(launcher.TF_NUM_INTRAOP_THREADS).to.equal('4');
    expect(threads({ ...launcher, ...mpirun(0, 2) }, { quota: 3.5 })).to.equal('2');
    expect(
      threads({ ...prepared({ TF_NUM_INTRAOP_THREADS: '4' }, { quota: 4 }), ...mpirun(0, 2) }, { quota: 4 }),
    ).to.equal('4');
    expect(threads({}, { quota: 32 })).to.equal(undefined);
  });

  it('keeps what the user set', () => {
    const own = { TF_ENABLE_ONEDNN_OPTS: '0', TF_CPP_MIN_LOG_LEVEL: '0', TF_NUM_INTRAOP_THREADS: '7' };
    expect(prepared({ ...mpirun(0, 4), ...own })).to.include(own);
  });

  it('shares the CPUs among local ranks, within any binding', () => {
    expect(threads(mpirun(1, 3))).to.equal('5');
    expect(threads(mpirun(1, 32))).to.equal('1');
    expect(threads(mpirun(1, 4), { allowedCpus: 8 })).to.equal('4');
    expect(threads(mpirun(1, 2), { allowedCpus: 2 })).to.equal('2');
    expect(threads({ MPI_LOCALRANKID: '1', MPI_LOCALNRANKS: '2' })).to.equal('8');
  });

  it("reads this node's task count from srun, unless mpirun started the process", () => {
    const srun = { SLURM_LOCALID: '0', SLURM_STEP_TASKS_PER_NODE: '4(x2),2', SLURM_CPUS_ON_NODE: '12' };
    expect(['0', '1', '2'].map((node) => threads({ ...srun, SLURM_NODEID: node }))).to.eql(['3', '3', '6']);
    expect(threads({ ...srun, SLURM_NODEID: '0', ...mpirun(0, 6) })).to.equal('2');
  });

  it('gives each local rank one of the visible GPUs', () => {
    const gpu = (rank, env = {}) => prepared({ ...mpirun(rank, 3), ...env }, { gpus: 2 }).CUDA_VISIBLE_DEVICES;
    expect([0, 1, 2].map((rank) => gpu(rank))).to.eql(['0', '1', '0']);
    expect([0, 1, 2].map((rank) => gpu(rank, { CUDA_VISIBLE_DEVICES: '4, 6,7' }))).to.eql(['4', '6', '7']);
    expect(gpu(1, { CUDA_VISIBLE_DEVICES: '' })).to.equal('');
    expect(prepared(mpirun(1, 3))).not.to.have.property('CUDA_VISIBLE_DEVICES');
  });
});

describe('The CPU quota', () => {
  const at = useTemporaryFolder();
  const V1 = '4:cpuset:/other\n3:cpu,cpuacct:/docker/abc\n';

  for (const [title, groups, files, expected] of [
    [
      'is the tightest above the process',
      '0::/a/b\n',
      { 'a/cpu.max': '150000 100000\n', 'a/b/cpu.max': 'max 100000\n' },
      1.5,
    ],
    [
      "is read at a container's top",
      V1,
      { 'cpu/cpu.cfs_quota_us': '200000\n', 'cpu/cpu.cfs_period_us': '100000\n' },
      2,
    ],
    ['may be unlimited', V1, { 'cpu/cpu.cfs_quota_us': '-1\n', 'cpu/cpu.cfs_period_us': '100000\n' }, Infinity],
    ['is unlimited without control groups', '', {}, Infinity],
  ]) {
    it(title, () => {
      const paths = Object.entries(files).map(([name, text]) => [at('sys/fs/cgroup', name), text]);
      for (const [path, text] of [...paths, [at('proc/self/cgroup'), groups]]) {
        mkdirSync(dirname(path), { recursive: true });
        writeFileSync(path, text);
      }
      expect(cpuQuota(at())).to.equal(expected);
    });
  }
});
