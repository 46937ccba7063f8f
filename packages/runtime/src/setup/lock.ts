import { setTimeout } from 'node:timers/promises';
import { lock } from 'proper-lockfile';
import { FulgurError } from '../base/errors.js';
import type { SetupContext, SetupProgress } from './steps.js';

/** Runs `work` once no other set-up is running in `home`. The lock of a killed one expires after ten seconds. */
export async function exclusively<T>(
  home: string,
  progress: SetupProgress,
  work: (context: SetupContext) => Promise<T>,
): Promise<T> {
  const lost = new AbortController();
  const onCompromised = (cause: Error) =>
    lost.abort(new FulgurError('SETUP_FAILED', `This set-up lost its lock on '${home}'. Run it again.`, { cause }));
  const tryLock = () =>
    lock(home, { stale: 10_000, onCompromised }).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ELOCKED') throw error;
    });

  let release = await tryLock();
  if (!release) progress.step('Waiting for another set-up to finish');
  while (!release) release = await setTimeout(250).then(tryLock);
  try {
    return await work({ progress, signal: lost.signal });
  } finally {
    if (!lost.signal.aborted) await release();
  }
}
