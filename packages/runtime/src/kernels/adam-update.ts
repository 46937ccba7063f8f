// Adam's update, by two routes that do the same arithmetic in the same order, and the choice between them.
import type * as tf from '@tensorflow/tfjs';
import { defineKernel } from '../engine/define-kernel.js';
import { nativeBackend } from '../native/binding.js';
import { attr, FLOAT32, type Operand } from '../native/ops.js';
import { hasOwnOps } from '../own/ops.js';
import { defineElementwise, nativeMaths, type Inputs, type Elementwise } from './formula.js';
import { descent, moveToward, type Common, type Direction } from './optimizer-updates.js';

type Needed = Common | 'expAvg' | 'expAvgSq' | 'oneMinusBeta1' | 'oneMinusBeta2' | 'eps';
type Optional = 'weightDecay' | 'shrink' | 'maxExpAvgSq';
type AdamInputs<T> = Inputs<T, Needed, Optional>;

/** Below this many elements, making three resource variables costs more than the passes over memory that it saves. */
const SMALLEST_FUSED_SIZE = 32_768;

/** TensorFlow's name for a resource that is private to its handle and is freed with it. */
const ANONYMOUS = 'cd2c89b7-88b7-44c8-ad83-06c2a9158347';
const DTYPE = [attr.type('dtype', 'float32')];
const VARIABLE_ATTRS = [...DTYPE, attr.string('container', ''), attr.string('shared_name', ANONYMOUS)];
const APPLY_ATTRS = [...FLOAT32, attr.bool('use_locking', false), attr.bool('use_nesterov', false)];

const decayed = <T>({ mul }: Elementwise<T>, { param, shrink }: AdamInputs<T>): T =>
  shrink ? mul(param, shrink) : param;

const elementwise = defineElementwise<Needed, Optional, Direction>('FulgurAdamUpdate', (maths, inputs, attrs) => {
  const { add, sub, mul, div, sqrt, square, maximum } = maths;
  const grad = descent(maths, inputs, attrs);
  const expAvg = moveToward(maths, inputs.expAvg, grad, inputs.oneMinusBeta1);
  const expAvgSq = moveToward(maths, inputs.expAvgSq, square(grad), inputs.oneMinusBeta2);
  const largest = inputs.maxExpAvgSq && maximum(inputs.maxExpAvgSq, expAvgSq);
  const change = div(mul(expAvg, inputs.lr), add(sqrt(largest ?? expAvgSq), inputs.eps));
  return [sub(decayed(maths, inputs), change), expAvg, expAvgSq, ...(largest ? [largest] : [])];
});

/** For a GPU, and wherever else the formula above would pass over memory once per operation. */
const fused = defineKernel<AdamInputs<tf.Tensor>, Direction, tf.Tensor[]>('FulgurFusedAdamUpdate', {
  native(ops, inputs, attrs) {
    const maths = nativeMaths(ops);
    // A variable copies a shared buffer before writing to it, so the inputs and their aliases keep their values.
    const variables = [decayed<Operand>(maths, inputs), inputs.expAvg, inputs.expAvgSq].map((value) => {
      const variable = ops.run('VarHandleOp', [], [...VARIABLE_ATTRS, attr.shape('shape', value.shape)]);
      ops.runMany('AssignVariableOp', [variable, value], DTYPE, 0);
      return variable;
    });
    // Powers of zero switch off the op's own bias correction.
    const [zero, one] = [maths.constant(0), maths.constant(1)];
    const betas = [maths.sub(one, inputs.oneMinusBeta1), maths.sub(one, inputs.oneMinusBeta2)];
    const grad = descent<Operand>(maths, inputs, attrs);
    ops.runMany('ResourceApplyAdam', [...variables, zero, zero, inputs.lr, ...betas, inputs.eps, grad], APPLY_ATTRS, 0);
    return variables.map((variable) => ops.toTensor(ops.run('ReadVariableOp', [variable], DTYPE)));
  },
});

/** The routes can differ in the last bit, so the choice must be the same for an eager and a lazy run. */
const suitsFused = ({ param, maxExpAvgSq }: AdamInputs<tf.Tensor>): boolean =>
  param.size >= SMALLEST_FUSED_SIZE && !maxExpAvgSq && nativeBackend() !== undefined && !hasOwnOps();

/**
 * Gives the parameter, both averages, then the maximum if one was passed. The caller folds the bias corrections into
 * `lr` and `eps`. `shrink` is the factor of decoupled weight decay.
 */
export function adamUpdate(inputs: AdamInputs<tf.Tensor>, attrs: Direction): tf.Tensor[] {
  return (suitsFused(inputs) ? fused : elementwise)(inputs, attrs);
}
