import { LoggerQueue, type Logger, type RunStatus } from '@fulgur/core';
import { checkOptions, checkValue, describeValue, FulgurError, isTensor, rules, type tf } from '@fulgur/runtime';

export type FabricLogValue = number | boolean | tf.Tensor;

function checkLoggable(name: string, value: unknown): void {
  if (typeof value === 'number' || typeof value === 'boolean') return;
  if (isTensor(value) && value.size === 1 && value.dtype !== 'string') return;
  const given = isTensor(value) ? `a ${value.dtype} tensor of shape [${value.shape.join(', ')}]` : describeValue(value);
  throw new FulgurError('INVALID_LOG_VALUE', `'${name}' must be a number or a tensor of one element, not ${given}.`);
}

/** A Fabric's loggers, of which only rank 0's write. */
export class FabricLogs {
  readonly #queue = new LoggerQueue();
  #nextStep = 0;

  constructor(readonly loggers: readonly Logger[]) {}

  enable(enabled: boolean): void {
    for (const logger of this.loggers) logger.enabled = enabled;
  }

  log(values: Readonly<Record<string, FabricLogValue>>, options: { step?: number }): void {
    checkValue('logDict', 'the values', values, rules.object);
    checkOptions('log', options, { step: rules.integerFrom(0) });
    const entries = Object.entries(values);
    for (const [name, value] of entries) checkLoggable(name, value);
    const { step = this.#nextStep } = options;
    this.#nextStep = step + 1;
    if (this.#writers.length === 0) return;
    const metrics = Object.fromEntries(
      entries.map(([name, value]) => [name, Number(isTensor(value) ? value.dataSync()[0] : value)]),
    );
    for (const logger of this.#writers) this.#queue.add(() => logger.logMetrics(metrics, step));
    this.#queue.throwIfFailed();
  }

  async finalize(status: RunStatus): Promise<void> {
    try {
      await this.#queue.flush();
    } catch (error) {
      status = 'failed';
      throw error;
    } finally {
      for (const logger of this.#writers) await logger.finalize(status);
    }
  }

  get #writers(): Logger[] {
    return this.loggers.filter(({ enabled }) => enabled);
  }
}
