import { setImmediate as nextTurn } from 'node:timers/promises';

/** The messages of the warnings with this code that `run` raises. */
export async function warningsOf(code: string, run: () => unknown): Promise<string[]> {
  const messages: string[] = [];
  const listen = (warning) => void (warning.code === code && messages.push(warning.message));
  process.on('warning', listen);
  try {
    await run();
    await nextTurn();
  } finally {
    process.off('warning', listen);
  }
  return messages;
}
