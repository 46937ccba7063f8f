// Makes the variables of layers that have PyTorch's shapes.
import { checkValue, isTensor, noGrad, refusePromise, rules, tf, untouchedZeros } from '@fulgur/runtime';
import { checkShape } from '../functional/arguments.js';

/** Gives first values of the shape that it is handed, as `tf.ones` and `tf.randomNormal` do. */
export type Fill = (shape: number[]) => tf.Tensor;

const SHAPE = rules.arrayOf(rules.integerFrom(0));
const fills = new WeakMap<tf.Variable, Fill>();
/** While `skipInit` runs, the parameters that it has made. */
let skipped: tf.Variable[] | undefined;

function filled(owner: string, shape: number[], fill: Fill): tf.Tensor {
  const values = fill([...shape]);
  checkValue(owner, 'what fill returns', values, rules.custom('a tensor', isTensor));
  checkShape(owner, 'what fill returns', values, shape);
  return values;
}

/**
 * Makes a trainable variable with PyTorch's layout, in which the first axis counts the output units.
 *
 * @param fill Gives its first values. Default: zeros.
 */
export function parameter(shape: readonly number[], fill: Fill = tf.zeros): tf.Variable {
  checkValue('nn.parameter', 'the shape', shape, SHAPE);
  checkValue('nn.parameter', 'fill', fill, rules.function);
  const variable = noGrad(() => tf.variable(filled('nn.parameter', [...shape], skipped ? untouchedZeros : fill)));
  fills.set(variable, fill);
  skipped?.push(variable);
  return variable;
}

/** Makes a variable that is saved with its module and never trained. It takes the type of what `fill` gives. */
export function buffer(shape: readonly number[], fill: Fill = tf.zeros): tf.Variable {
  checkValue('nn.buffer', 'the shape', shape, SHAPE);
  checkValue('nn.buffer', 'fill', fill, rules.function);
  return noGrad(() => tf.variable(filled('nn.buffer', [...shape], fill), false));
}

/** Runs `build` with every new {@link parameter} left at zero, which saves time and memory when weights are about to be loaded. */
export function skipInit<T>(build: () => T): T {
  checkValue('nn.skipInit', 'the argument', build, rules.function);
  const [outer, made] = [skipped, [] as tf.Variable[]];
  skipped = made;
  try {
    return refusePromise('nn.skipInit', build());
  } catch (error) {
    tf.dispose(made);
    throw error;
  } finally {
    skipped = outer;
  }
}

/** Gives a {@link parameter} first values again, by the `fill` that it was made with. Any other variable is left alone. */
export function resetParameter(variable: tf.Variable): void {
  const fill = fills.get(variable);
  if (fill) noGrad(() => variable.assign(filled('nn.resetParameter', variable.shape, fill)));
}

/** Whether the variable was made by {@link parameter}. tfjs's layers have their units on the last axis. */
export const hasUnitsFirst = (variable: tf.Variable): boolean => fills.has(variable);

/** PyTorch's default for a layer whose every output has `fanIn` inputs. */
export function uniformByFanIn(fanIn: number): Fill {
  const bound = fanIn > 0 ? 1 / Math.sqrt(fanIn) : 0;
  return (shape) => tf.randomUniform(shape, -bound, bound);
}
