// Clipping and unscaling, each one kernel over all of a model's gradients.
import * as tf from '@tensorflow/tfjs';
import { defineFormula, type Maths } from './support/formula.js';

/** Added to the norm before dividing by it, as in PyTorch. */
const NORM_EPSILON = 1e-6;

function defineOverList<Attrs extends object>(
  name: string,
  formula: <T>(maths: Maths<T>, grads: T[], scalar: T, attrs: Attrs) => T[],
): (grads: readonly tf.Tensor[], scalar: number, attrs: Attrs) => tf.Tensor[] {
  const kernel = defineFormula<string, never, Attrs>(name, (maths, { scalar, ...grads }, attrs) =>
    formula(maths, Object.values(grads), scalar!, attrs),
  );
  return (grads, scalar, attrs) => kernel({ ...Object.fromEntries(grads.entries()), scalar: tf.scalar(scalar) }, attrs);
}

function totalNorm<T>(maths: Maths<T>, grads: T[], p: number): T {
  const { abs, constant, halfSumOfSquares, max, mul, pow, sqrt, stack, sum } = maths;
  if (p === 2) return sqrt(mul(sum(stack(grads.map((grad) => halfSumOfSquares(grad)))), constant(2)));
  if (p === Infinity) return max(stack(grads.map((grad) => max(abs(grad)))));
  if (p === 1) return sum(stack(grads.map((grad) => sum(abs(grad)))));
  const exponent = constant(p);
  return pow(sum(stack(grads.map((grad) => sum(pow(abs(grad), exponent))))), constant(1 / p));
}

/** Gives the norm of all gradients together, then each one scaled so that this norm is at most the limit. */
export const clipAllByNorm = defineOverList<{ p: number }>('FulgurClipByNorm', (maths, grads, limit, { p }) => {
  const { add, constant, div, minimum, mul } = maths;
  const norm = totalNorm(maths, grads, p);
  const factor = minimum(div(limit, add(norm, constant(NORM_EPSILON))), constant(1));
  return [norm, ...grads.map((grad) => mul(grad, factor))];
});

/** Gives each gradient clamped to plus or minus the limit. */
export const clipAllByValue = defineOverList('FulgurClipByValue', ({ maximum, minimum, neg }, grads, limit) => {
  const floor = neg(limit);
  return grads.map((grad) => maximum(minimum(grad, limit), floor));
});

/** Gives whether any product is not finite, then each gradient times the factor. */
export const unscaleAll = defineOverList('FulgurUnscale', ({ allFinite, anyFalse, mul }, grads, factor) => {
  const unscaled = grads.map((grad) => mul(grad, factor));
  return [anyFalse(unscaled.map((grad) => allFinite(grad))), ...unscaled];
});
