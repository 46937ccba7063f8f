import { checkOptions, checkValue, rules, tf } from '@fulgur/runtime';
import { checkTensor, shapeMismatch, showShape } from '../arguments.js';
import { dropout, type DropoutOptions } from '../dropout.js';
import { layoutOf } from './grid.js';

const OWNER = 'dropout2d';

/** Zeroes each channel of each image with probability `p`, and divides the others by `1 - p`. */
export function dropout2d(x: tf.Tensor, p = 0.5, options: DropoutOptions = {}): tf.Tensor {
  checkTensor(OWNER, 'x', x);
  checkValue(OWNER, 'p', p, rules.fraction);
  checkOptions(OWNER, options, { training: rules.boolean });
  if (x.rank !== 4) throw shapeMismatch(OWNER, `x must be ${layoutOf(2)}, not ${showShape(x.shape)}.`);
  if (p === 0 || p === 1 || options.training === false) return dropout(x, p, options);
  return tf.dropout(x, p, [x.shape[0], 1, 1, x.shape[3]!]);
}
