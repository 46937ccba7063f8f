// Runs graphs on the calling thread. Handing one to TensorFlow's pool and back takes longer than a small step's ops,
// and the pool's idle threads spin on the cores that own ops need.
import type { GraphBinding } from '../lazy/storage.js';
import { nativeBackend } from '../native/binding.js';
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

/**
 * Every session may then run on the calling thread, a user's SavedModel too. Denormal numbers must be flushed there as
 * in an eager op, and signals must wait, since oneDNN's products cannot bear one.
 */
export function shieldSessions(): void {
  const { asWorker } = ownAddon;
  const backend = nativeBackend();
  if (!asWorker || !backend) return;
  const binding = backend.binding as GraphBinding;
  const runSavedModel: GraphBinding['runSavedModel'] = (session, inputIds, feeds, fetches) =>
    asWorker(() => binding.runSavedModel(session, inputIds, feeds, fetches));
  backend.binding = Object.create(binding, { runSavedModel: { value: runSavedModel } }) as GraphBinding;
}
