// One name logged from one hook: its latest value and its running total. Tensors stay unread until asked for.
import { Metric, type MetricStateDict } from '@fulgur/nn';
import { describeValue, FulgurError, hasFailed, hold, isTensor, letGo, type tf } from '@fulgur/runtime';
import type { LogSpec, LogValue } from './log-options.js';
import { reduceTotals, RunningTotal } from './running-total.js';

type Scalar = number | tf.Tensor;

/** What a rank knows of a value, as plain data. It is what ranks exchange and what checkpoints hold. */
export interface Tally {
  spec: LogSpec;
  /** A `Metric` may give an array, such as a confusion matrix. */
  latest?: unknown;
  latestWeight: number;
  total?: number;
  weight: number;
  /** The epoch's value across ranks. */
  synced?: unknown;
  metricState?: MetricStateDict;
}

/** A failure has been thrown already, and the run is shutting down. */
const read = (scalar: tf.Tensor): number => (hasFailed(scalar) ? NaN : scalar.dataSync()[0]!);

const release = (scalar: unknown): void => (isTensor(scalar) ? letGo(scalar) : undefined);

function toScalar(name: string, value: unknown): Scalar {
  if (typeof value === 'number' || typeof value === 'boolean') return Number(value);
  if (isTensor(value) && value.size === 1 && value.dtype !== 'string') return value;
  const given = isTensor(value) ? `a ${value.dtype} tensor of shape [${value.shape.join(', ')}]` : describeValue(value);
  throw new FulgurError(
    'INVALID_LOG_VALUE',
    `'${name}' must be a number, a tensor of one element or a Metric, not ${given}.`,
  );
}

export class LoggedValue {
  metric: Metric<unknown> | undefined;
  /** Set when ranks have combined their totals. */
  synced: unknown;
  #latest: unknown;
  #latestWeight = 1;
  #total: RunningTotal;

  constructor(readonly spec: LogSpec) {
    this.#total = new RunningTotal(spec.reduceFx);
  }

  update(value: LogValue, weight: number): void {
    const { name, onStep, onEpoch } = this.spec;
    this.synced = undefined;
    if (value instanceof Metric) {
      this.metric = value;
      this.latest = undefined;
      return;
    }
    const scalar = toScalar(name, value);
    if (onStep) this.latest = isTensor(scalar) ? hold(scalar) : scalar;
    this.#latestWeight = weight;
    if (onEpoch) this.#total.add(scalar, weight);
  }

  /** The value of the last step, or undefined. */
  get latest(): unknown {
    if (isTensor(this.#latest)) this.latest = read(this.#latest);
    if (this.spec.onStep) this.#latest ??= this.metric?.computeLatest();
    return this.#latest;
  }

  set latest(value: unknown) {
    release(this.#latest);
    this.#latest = value;
  }

  /** The value of the epoch so far, or undefined. */
  get overall(): unknown {
    if (this.synced !== undefined) return this.synced;
    if (this.metric) return this.metric.hasUpdates ? this.metric.compute() : undefined;
    const sum = this.#total.read();
    return sum && reduceTotals([sum], this.spec.reduceFx);
  }

  tally(): Tally {
    const { spec, latest, synced } = this;
    const { total, weight = 0 } = this.#total.read() ?? {};
    return {
      spec,
      latest,
      latestWeight: this.#latestWeight,
      total,
      weight,
      synced,
      metricState: this.metric?.stateDict(),
    };
  }

  static from({ spec, latest, latestWeight, total, weight, synced }: Tally): LoggedValue {
    const value = new LoggedValue(spec);
    [value.#latest, value.#latestWeight, value.synced] = [latest, latestWeight, synced];
    if (total !== undefined) value.#total = new RunningTotal(spec.reduceFx, { total, weight });
    return value;
  }

  /** Frees its tensors, and resets its `Metric`. */
  dispose(): void {
    release(this.#latest);
    this.#total.dispose();
    this.metric?.reset();
  }
}
