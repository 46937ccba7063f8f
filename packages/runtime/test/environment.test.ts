import { expect } from 'chai';
import { prepareEnvironment } from '../src/backend/environment.js';

function prepared(given, { cpus = 16, allowedCpus = 16, gpus = 0 } = {}) {
  const env = { ...given };
  prepareEnvironment(env, { cpus: () => cpus, allowedCpus: () => allowedCpus, gpus: () => gpus });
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
