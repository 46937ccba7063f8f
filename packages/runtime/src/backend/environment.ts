// The environment variables that TensorFlow reads once, as its library loads.
import { availableParallelism, cpus } from 'node:os';
import { nvidiaGpus } from '../setup/nvidia.js';
import { cpuQuota } from './cpu-quota.js';

type Environment = Record<string, string | undefined>;

export interface Hardware {
  /** The machine's CPUs. */
  cpus(): number;
  /** Those that this process may run on: fewer, if a launcher bound it. */
  allowedCpus(): number;
  /** How many CPUs' time a container gives all its processes together. */
  quota(): number;
  gpus(): number;
}

const THIS_MACHINE: Hardware = {
  cpus: () => cpus().length,
  allowedCpus: availableParallelism,
  quota: cpuQuota,
  gpus: () => nvidiaGpus().length,
};

/** Fills in Fulgur's defaults. Whatever the user set stays, except that a rank sees only one of the visible GPUs. */
export function prepareEnvironment(env: Environment = process.env, hardware = THIS_MACHINE): void {
  // CUDA builds log errors on a healthy start. An op that fails throws, whatever the level.
  env.TF_CPP_MIN_LOG_LEVEL ??= '3';
  env.TF_ENABLE_ONEDNN_OPTS ??= '1';
  // As in PyTorch: TensorFlow would otherwise take all of a GPU's memory at once.
  env.TF_FORCE_GPU_ALLOW_GROWTH ??= 'true';

  // A rank inherits what its launcher chose for itself here.
  if (env.FULGUR_QUOTA_THREADS === env.TF_NUM_INTRAOP_THREADS) delete env.TF_NUM_INTRAOP_THREADS;
  const { rank, size } = localRank(env);
  const quota = Math.ceil(hardware.quota());
  if (!(size > 1 && rank >= 0)) {
    // More threads would use up the quota early in each period, and then all stand still.
    if (quota < hardware.allowedCpus()) env.TF_NUM_INTRAOP_THREADS ??= env.FULGUR_QUOTA_THREADS = String(quota);
    return;
  }

  const share = Math.floor(Math.min(Number(env.SLURM_CPUS_ON_NODE) || hardware.cpus(), quota) / size);
  const threads = String(Math.max(1, Math.min(share, hardware.allowedCpus())));
  env.TF_NUM_INTRAOP_THREADS ??= threads;
  env.TF_NUM_INTEROP_THREADS ??= threads;

  // A process runs its ops on the first GPU that it sees.
  const visible = env.CUDA_VISIBLE_DEVICES?.split(',') ?? Array.from({ length: hardware.gpus() }, (_, i) => String(i));
  if (visible.length > 0) env.CUDA_VISIBLE_DEVICES = visible[rank % visible.length]!.trim();
}

/** This process's place among those that a launcher started on this machine; NaN without a launcher. */
function localRank(env: Environment): { rank: number; size: number } {
  // mpirun comes first: inside a Slurm job, Slurm's variables describe its daemons.
  if (env.OMPI_COMM_WORLD_LOCAL_SIZE) {
    return { rank: Number(env.OMPI_COMM_WORLD_LOCAL_RANK), size: Number(env.OMPI_COMM_WORLD_LOCAL_SIZE) };
  }
  if (env.MPI_LOCALNRANKS) return { rank: Number(env.MPI_LOCALRANKID), size: Number(env.MPI_LOCALNRANKS) };
  // Only srun sets this, so a batch script that runs one program is not taken for a rank. "2(x3),1" is 2, 2, 2, 1.
  const tasksPerNode = [...(env.SLURM_STEP_TASKS_PER_NODE ?? '').matchAll(/(\d+)(?:\(x(\d+)\))?/g)].flatMap(
    ([, tasks, nodes = 1]) => Array<number>(Number(nodes)).fill(Number(tasks)),
  );
  return { rank: Number(env.SLURM_LOCALID), size: Number(tasksPerNode[Number(env.SLURM_NODEID)]) };
}
