import { checkOptions, rules, scoped, tf, type Rules } from '@fulgur/runtime';
import { tensorRule } from './arguments.js';
import { checkNormalized } from './layer-norm.js';

/** The options of {@link rmsNorm}. */
export interface RmsNormOptions {
  /** Multiplies the normalized values. It has the normalized shape. */
  weight?: tf.Tensor;
  /** Is added to the mean square. Defaults to float32's epsilon, 2⁻²³. */
  eps?: number;
}

const OWNER = 'rmsNorm';
const RULES: Rules<RmsNormOptions> = { weight: tensorRule, eps: rules.nonNegative };

/** Divides `x` by its root mean square over its trailing axes, whose sizes are `normalizedShape`. */
export function rmsNorm(
  x: tf.Tensor,
  normalizedShape: number | readonly number[],
  options: RmsNormOptions = {},
): tf.Tensor {
  checkOptions(OWNER, options, RULES);
  const { weight, eps = 2 ** -23 } = options;
  const count = checkNormalized(OWNER, x, normalizedShape, { weight });
  const axes = [...x.shape.keys()].slice(-count);
  return scoped(() => {
    const normalized = tf.mul(x, tf.rsqrt(tf.add(tf.mean(tf.square(x), axes, true), eps)));
    return weight ? tf.mul(normalized, weight) : normalized;
  });
}
