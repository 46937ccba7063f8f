import { checkOptions, exactGelu, rules, scoped, tanhGelu, type tf } from '@fulgur/runtime';
import { checkTensor } from './arguments.js';

/** The options of {@link gelu}. */
export interface GeluOptions {
  /** `'tanh'` is the approximation that GPT-2 uses. Defaults to `'none'`. */
  approximate?: 'none' | 'tanh';
}

export const GELU_RULES = { approximate: rules.oneOf('none', 'tanh') };

/** The Gaussian error linear unit: `x` times the standard normal distribution function at `x`. */
export function gelu(x: tf.Tensor, options: GeluOptions = {}): tf.Tensor {
  checkTensor('gelu', 'x', x);
  checkOptions('gelu', options, GELU_RULES);
  return scoped(() => (options.approximate === 'tanh' ? tanhGelu(x) : exactGelu(x)));
}
