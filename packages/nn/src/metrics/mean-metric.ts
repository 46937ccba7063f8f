import { checkOptions, FulgurError, rules, tf, warnOnce } from '@fulgur/runtime';
import { checkBroadcast, checkTensor } from '../functional/arguments.js';
import { Metric } from './metric.js';

/** The options of {@link MeanMetric}. */
export interface MeanMetricOptions {
  /** NaNs are left out with a warning (the default) or silently, make `compute` throw, or ('disable') spread. */
  nanStrategy?: 'warn' | 'ignore' | 'error' | 'disable';
}

function floatsOf(name: string, value: number | tf.Tensor): tf.Tensor {
  if (typeof value === 'number') return tf.scalar(value);
  checkTensor('MeanMetric', name, value, ['float32', 'int32', 'bool']);
  return value.dtype === 'float32' ? value : tf.cast(value, 'float32');
}

/**
 * Kahan's summation. The rows are the totals and what rounding took from them. Both are doubled, so that the rows' mean
 * is the value: the single row that an older checkpoint holds then means the same when it is broadcast.
 */
function addCompensated(sums: tf.Tensor | number, terms: tf.Tensor): tf.Tensor {
  const [totals, lost] = tf.unstack(tf.add(sums, tf.tensor2d(new Float32Array(6), [2, 3]))) as [tf.Tensor, tf.Tensor];
  const owed = tf.add(tf.add(terms, terms), lost);
  const next = tf.add(totals, owed);
  const stillLost = tf.sub(owed, tf.sub(next, totals));
  // An infinite total must not turn into NaN.
  return tf.stack([next, tf.where(tf.isFinite(next), stillLost, lost)]);
}

/** The weighted mean of every value it is given. */
export class MeanMetric extends Metric {
  readonly #nanStrategy: MeanMetricOptions['nanStrategy'];
  /** The weighted sum, the sum of the weights, and the number of NaNs. */
  declare private sums: tf.Tensor | number;

  constructor(options: MeanMetricOptions = {}) {
    super();
    checkOptions('MeanMetric', options, { nanStrategy: rules.oneOf('warn', 'ignore', 'error', 'disable') });
    this.#nanStrategy = options.nanStrategy ?? 'warn';
    this.addState('sums', { default: 0, distReduceFx: 'sum' });
  }

  /** `weight` must broadcast to the shape of `value`. */
  update(value: number | tf.Tensor, weight: number | tf.Tensor = 1): void {
    const values = floatsOf('value', value);
    const given = floatsOf('weight', weight);
    checkBroadcast('MeanMetric', 'weight', given, values.shape);
    const zeros = tf.zerosLike(values);
    const weights = tf.add(zeros, given);
    const missing = tf.logicalOr(tf.isNaN(values), tf.isNaN(weights));
    const present = (terms: tf.Tensor) => (this.#nanStrategy === 'disable' ? terms : tf.where(missing, zeros, terms));
    const terms = tf.stack([present(tf.mul(values, weights)), present(weights), tf.cast(missing, 'float32')]);
    this.sums = addCompensated(this.sums, tf.sum(tf.reshape(terms, [3, values.size]), 1));
  }

  /** NaN if nothing was given. */
  compute(): number {
    const values = typeof this.sums === 'number' ? [0, 0, 0] : this.sums.dataSync();
    const column = (index: number): number => (values[index]! + values.at(index - 3)!) / 2;
    const [sum, weight, nans] = [column(0), column(1), column(2)];
    if (nans > 0 && this.#nanStrategy === 'error') {
      throw new FulgurError('NAN_IN_METRIC', `MeanMetric was given ${nans} NaN values, and nanStrategy is 'error'.`);
    }
    if (nans > 0 && this.#nanStrategy === 'warn') {
      warnOnce('NAN_IN_METRIC', "MeanMetric left out NaN values. To allow that, set nanStrategy: 'ignore'.");
    }
    return sum / weight;
  }
}
