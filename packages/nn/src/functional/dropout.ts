import { checkOptions, checkValue, rules, scoped, tf } from '@fulgur/runtime';
import { checkTensor } from './arguments.js';

/** The options of {@link dropout}. */
export interface DropoutOptions {
  /** With `false`, `x` passes unchanged. Defaults to `true`. */
  training?: boolean;
}

const RULES = { training: rules.boolean };

/** Zeroes each value with probability `p`, and divides the others by `1 - p`. */
export function dropout(x: tf.Tensor, p = 0.5, options: DropoutOptions = {}): tf.Tensor {
  checkTensor('dropout', 'x', x);
  checkValue('dropout', 'p', p, rules.fraction);
  checkOptions('dropout', options, RULES);
  if (p === 0 || options.training === false) return x;
  return p === 1 ? scoped(() => tf.mul(x, 0)) : tf.dropout(x, p);
}
