import { checkOptions, layerNormalize, rules, scoped, type Rules, type tf } from '@fulgur/runtime';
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
  const axes = checkNormalized(OWNER, x, normalizedShape, { weight });
  return scoped(() => layerNormalize({ x, scale: weight }, { axes, epsilon: eps, isRms: true })[0]);
}
