// Runs the script again under mpirun, once per rank. This process stays behind to pass signals on and give the status.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { FulgurError } from '@fulgur/runtime';
import { findLibrary } from './find-mpi.js';

// As they were before the script could change them.
const START = { folder: process.cwd(), nodeOptions: [...process.execArgv], args: process.argv.slice(1) };

/** A terminal sends Ctrl-C to npm and to us, and npm passes its own on: one key press, two signals. */
const ECHO_MS = 200;

const { FULGUR_JOB_FOLDER: jobFolder, FULGUR_JOB_COLUMNS: launcherColumns } = process.env;
// mpirun gives every rank a terminal of no size, wherever its own output goes.
if (launcherColumns !== undefined) {
  Object.assign(process.stdout, { isTTY: launcherColumns !== '', columns: Number(launcherColumns) || undefined });
}

/** Lets a rank that stopped in good order exit with 0, since mpirun reports any other status as a crash. */
export function handStatusToLauncher(status: number): void {
  if (!jobFolder || !existsSync(jobFolder)) return;
  writeFileSync(join(jobFolder, `status-${status}`), '');
  process.exitCode = 0;
}

const quote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** A shell script, because mpirun would take a `:` or a `--mca` among the user's arguments for its own. */
function rankScript(): string {
  const { nodeOptions, args } = START;
  const evaluates = nodeOptions.some((option) => /^(-e|-p|-pe|--eval|--print)(=|$)/.test(option));
  if (!isMainThread || (!evaluates && (args[0] ?? '-') === '-')) {
    throw new FulgurError(
      'RELAUNCH_IMPOSSIBLE',
      'Several devices need a script that can be run again for each rank, not the REPL, standard input or a worker ' +
        'thread. Put the code in a file and run that.',
    );
  }
  const command = [process.execPath, ...nodeOptions, '--', ...args].map(quote).join(' ');
  return `: > "$FULGUR_JOB_FOLDER/pid-$$"\nexec ${command}\n`;
}

function numbersIn(folder: string, kind: 'pid' | 'status'): number[] {
  return readdirSync(folder).flatMap((name) => (name.startsWith(`${kind}-`) ? Number(name.split('-')[1]) : []));
}

/** Returns how many ranks have started. */
function signalRanks(folder: string, signal: NodeJS.Signals): number {
  const pids = numbersIn(folder, 'pid');
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has exited already.
    }
  }
  return pids.length;
}

/** The first signal goes to the ranks, which stop after the batch. The second goes to mpirun, which kills them. */
function forwardSignals(folder: string, killJob: () => void): () => number | undefined {
  let first: { status: number; at: number } | undefined;
  const forward = (signal: 'SIGINT' | 'SIGTERM'): void => {
    if (first) return performance.now() - first.at > ECHO_MS ? killJob() : undefined;
    first = { status: 128 + constants.signals[signal], at: performance.now() };
    if (signalRanks(folder, signal) === 0) killJob();
  };
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.removeAllListeners(signal).on(signal, forward);
  return () => first?.status;
}

function jobEnvironment(mpirun: string, folder: string): NodeJS.ProcessEnv {
  return {
    // The ranks share a machine, so Open MPI need not look for a network.
    OMPI_MCA_pml: 'ob1',
    OMPI_MCA_btl: 'self,vader',
    ...process.env,
    FULGUR_MPI_LIBRARY: findLibrary(mpirun),
    FULGUR_JOB_FOLDER: folder,
    FULGUR_JOB_COLUMNS: process.stdout.isTTY ? String(process.stdout.columns) : '',
  };
}

/** Ends this process with the job's status. */
export async function relaunch(mpirun: string, ranks: number): Promise<never> {
  const script = rankScript();
  const folder = mkdtempSync(join(resolve(tmpdir()), 'fulgur-job-'));
  writeFileSync(join(folder, 'rank.sh'), script);
  const args = [
    ...(process.getuid?.() === 0 ? ['--allow-run-as-root'] : []),
    // Each rank limits its own threads, which binding it to one core would starve.
    ...['-n', String(ranks), '--oversubscribe', '--bind-to', 'none'],
    ...['/bin/sh', join(folder, 'rank.sh')],
  ];
  // Detached, it does not get the terminal's Ctrl-C, on which it would kill the ranks within a second or so.
  const job = spawn(mpirun, args, {
    cwd: START.folder,
    env: jobEnvironment(mpirun, folder),
    stdio: ['inherit', 'pipe', 'pipe'],
    detached: true,
  });
  // mpirun would abort the job if its own output were closed, as by `| head`.
  for (const name of ['stdout', 'stderr'] as const) job[name].on('data', (bytes: Buffer) => process[name].write(bytes));
  await once(job, 'spawn');
  // If this process is killed, the pipe closes and the watchdog ends the job.
  const watchdog = spawn('/bin/sh', ['-c', 'read -r line; kill "$0"; rm -rf "$1"', String(job.pid), folder], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  const signalStatus = forwardSignals(folder, () => job.killed || job.kill());
  const [code, signal] = (await once(job, 'close')) as [number, null] | [null, NodeJS.Signals];
  watchdog.kill();
  if (signal) signalRanks(folder, 'SIGKILL');
  const [handedStatus] = numbersIn(folder, 'status');
  rmSync(folder, { recursive: true, force: true });
  const status = signal ? 128 + constants.signals[signal] : code;
  process.exit(status === 0 ? (handedStatus ?? 0) : (signalStatus() ?? status));
}
