// One line on standard error for all the downloads under way.
import ora, { type Ora } from 'ora';

/** Smaller files are there before a line could be read. */
const LEAST_BYTES = 1e6;

const lines = new Map<symbol, string>();
let spinner: Ora | undefined;

const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(1);

export async function withProgress(
  label: string,
  size: number,
  work: (onProgress: (bytes: number) => void) => Promise<void>,
): Promise<void> {
  if (size < LEAST_BYTES) return work(() => {});
  // The cursor and standard input are left alone, so that a killed run cannot leave the terminal altered.
  const line = (spinner ??= ora({ hideCursor: false, discardStdin: false, color: false }));
  const key = Symbol();
  lines.set(key, `Downloading ${label} (${megabytes(size)} MB)`);
  line.start(lines.get(key));
  try {
    await work((bytes) => {
      lines.set(key, `Downloading ${label}: ${megabytes(bytes)} of ${megabytes(size)} MB`);
      line.text = [...lines.values()].join('\n');
    });
  } finally {
    lines.delete(key);
    if (lines.size === 0) line.stop();
  }
}
