import { setImmediate } from 'node:timers/promises';

/** The warnings that `run` raises, each as its code and message. */
export async function warningsOf(run) {
  const warnings = [];
  const listener = ({ code, message }) => warnings.push(`${code} ${message}`);
  await setImmediate();
  process.on('warning', listener);
  try {
    await run();
    await setImmediate();
  } finally {
    process.off('warning', listener);
  }
  return warnings;
}
