// Runs graphs on the calling thread. Handing one to TensorFlow's pool and back takes longer than a small step's ops,
// and the pool's idle threads spin on the cores that own ops need.
import { USER_SET_INTEROP_THREADS } from '../native/environment.js';
import { ownAddon } from './library.js';
import { hasOwnOps } from './ops.js';

/** TensorFlow reads the variable once, as it opens its first session. Child processes must not inherit it. */
export function openSessionHere<T>(open: () => T): T {
  if (!hasOwnOps() || USER_SET_INTEROP_THREADS) return open();
  const previous = process.env.TF_NUM_INTEROP_THREADS;
  process.env.TF_NUM_INTEROP_THREADS = '-1';
  try {
    return open();
  } finally {
    if (previous === undefined) delete process.env.TF_NUM_INTEROP_THREADS;
    else process.env.TF_NUM_INTEROP_THREADS = previous;
  }
}

/** Denormal numbers are flushed, as in an eager op, and signals wait, since oneDNN's products cannot bear one. */
export const runSessionHere = <T>(run: () => T): T => (ownAddon.asWorker ? ownAddon.asWorker(run) : run());
