// Lines about a run that are neither results nor errors. They go to standard error; FULGUR_QUIET=1 silences them.
import { loadRuntime, tf } from '@fulgur/runtime';
import { isNativeBackend } from '../plugins/accelerator.js';
import type { Strategy } from '../plugins/strategy.js';

/** Prints a line about a run to stderr, unless `FULGUR_QUIET` is 1. */
export function notify(message: string): void {
  if (process.env.FULGUR_QUIET !== '1') console.error(message);
}

const announced = new WeakSet<Strategy>();

/** Says once what the run uses, and why if that is not native TensorFlow. */
export function announceServices(strategy: Strategy): void {
  if (announced.has(strategy) || !strategy.isGlobalZero) return;
  announced.add(strategy);
  const { fallbackNotice, ownOps } = loadRuntime();
  if (fallbackNotice && !isNativeBackend()) console.error(fallbackNotice);
  if ('needsSetup' in ownOps && isNativeBackend()) {
    notify(`Fulgur's addon and CPU kernels are not in use: ${ownOps.absence} Run \`npx fulgur setup\`.`);
  }
  const backend = isNativeBackend() ? 'native TensorFlow' : `tfjs's '${tf.getBackend()}' backend`;
  const processes = strategy.worldSize > 1 ? ` with ${strategy.worldSize} processes` : '';
  notify(
    `Using accelerator ${strategy.accelerator.device} on ${backend}, strategy ${strategy.name}${processes}, precision ${strategy.precision.precision}.`,
  );
}
