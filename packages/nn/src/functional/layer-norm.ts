import { checkOptions, checkValue, layerNormalize, rules, scoped, tf, type Rules } from '@fulgur/runtime';
import { checkShape, checkTensor, shapeMismatch, showShape, tensorRule } from './arguments.js';

/** The options of {@link layerNorm}. */
export interface LayerNormOptions {
  /** Multiplies the normalized values. It has the normalized shape. */
  weight?: tf.Tensor;
  /** Is added last. It has the normalized shape. */
  bias?: tf.Tensor;
  /** Is added to the variance. Defaults to 1e-5. */
  eps?: number;
}

const OWNER = 'layerNorm';
const RULES: Rules<LayerNormOptions> = { weight: tensorRule, bias: tensorRule, eps: rules.nonNegative };
export const SHAPE_RULE = rules.either(rules.integerFrom(1), rules.arrayOf(rules.integerFrom(1)));

/** Checks that `x` ends in `normalizedShape` and that the weights have it, and returns how many axes that is. */
export function checkNormalized(
  owner: string,
  x: tf.Tensor,
  normalizedShape: number | readonly number[],
  weights: Record<string, tf.Tensor | undefined>,
): number {
  checkTensor(owner, 'x', x);
  checkValue(owner, 'normalizedShape', normalizedShape, SHAPE_RULE);
  const shape = [normalizedShape].flat();
  if (shape.length === 0 || !tf.util.arraysEqual(x.shape.slice(-shape.length), shape)) {
    throw shapeMismatch(owner, `normalizedShape ${showShape(shape)} must be the last axes of ${showShape(x.shape)}.`);
  }
  for (const [name, tensor] of Object.entries(weights)) {
    if (!tensor) continue;
    checkTensor(owner, name, tensor);
    checkShape(owner, name, tensor, shape);
  }
  return shape.length;
}

/** Gives `x` a mean of 0 and a variance of 1 over its trailing axes, whose sizes are `normalizedShape`. */
export function layerNorm(
  x: tf.Tensor,
  normalizedShape: number | readonly number[],
  options: LayerNormOptions = {},
): tf.Tensor {
  checkOptions(OWNER, options, RULES);
  const { weight, bias, eps = 1e-5 } = options;
  const axes = checkNormalized(OWNER, x, normalizedShape, { weight, bias });
  if (x.size === 0) return tf.clone(x);
  return scoped(() => layerNormalize({ x, scale: weight, offset: bias }, { axes, epsilon: eps })[0]);
}
