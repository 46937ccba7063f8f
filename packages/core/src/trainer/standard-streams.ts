// Node ends the process when a write to standard output fails, as after `| head`. A run is worth more than its output.
let runs = 0;

const ignore = (): void => {};

/** Makes failed writes to standard output and error harmless while `work` runs. */
export async function survivingClosedOutput<T>(work: () => Promise<T>): Promise<T> {
  const streams = [process.stdout, process.stderr];
  if (runs++ === 0) for (const stream of streams) stream.on('error', ignore);
  try {
    return await work();
  } finally {
    // A write's error comes a tick later, and results and warnings are printed as the run settles.
    setImmediate(() => {
      if (--runs === 0) for (const stream of streams) stream.off('error', ignore);
    });
  }
}
