// GELU, x·Φ(x), with Φ exact or approximated by a tanh. SiLU has a sigmoid in the place of Φ.
import * as tf from '@tensorflow/tfjs';
import { defineFused, type FusedRoute } from './support/define-fused.js';
import { evaluate, expressions, type Expression } from './support/expressions.js';
import { plus, times } from './support/native-math.js';

const DENSITY_AT_ZERO = 1 / Math.sqrt(2 * Math.PI);
// (1 + tanh(z)) / 2 is sigmoid(2z), which takes fewer passes: Φ(x) ≈ sigmoid(LINEAR·x + CUBIC·x³).
const LINEAR = 2 * Math.sqrt(2 / Math.PI);
const CUBIC = 0.044715 * LINEAR;

const { add, sub, mul, square, exp, sigmoid, normalCdf } = expressions;

/** One pass each way. Computing Φ again costs less than storing it. */
function onePassEachWay(
  cdfOf: (x: Expression) => Expression,
  densityOf: (x: Expression, cdf: Expression) => Expression,
): FusedRoute<{ x: tf.Tensor }, object> {
  return {
    run: (ops, { x }) => [evaluate(ops, [mul(x, cdfOf(x))])[0]!],
    saves: [],
    backward: (ops, { x, dy }) => {
      const cdf = cdfOf(x);
      return { x: () => evaluate(ops, [mul(add(mul(densityOf(x, cdf), x), cdf), dy)])[0]! };
    },
  };
}

const exact = defineFused<{ x: tf.Tensor }>('FulgurGelu', {
  inputs: ['x'],
  differentiable: ['x'],
  formula: ({ x }) => [tf.mul(x, tf.add(tf.mul(tf.erf(tf.mul(x, Math.SQRT1_2)), 0.5), 0.5))],
  routes: {
    own: onePassEachWay(normalCdf, (x) => mul(exp(mul(square(x), -0.5)), DENSITY_AT_ZERO)),
    tensorflow: {
      run: (ops, { x }) => {
        const cdf = plus(ops, times(ops, ops.run('Erf', [times(ops, x, Math.SQRT1_2)]), 0.5), 0.5);
        return [ops.run('Mul', [x, cdf]), cdf];
      },
      saves: [1],
      backward: (ops, { x, dy }, [cdf]) => {
        const density = times(ops, ops.run('Exp', [times(ops, ops.run('Square', [x]), -0.5)]), DENSITY_AT_ZERO);
        return { x: () => ops.run('Mul', [ops.run('AddV2', [ops.run('Mul', [density, x]), cdf!]), dy]) };
      },
    },
  },
});

const approximate = defineFused<{ x: tf.Tensor }>('FulgurGeluTanh', {
  inputs: ['x'],
  differentiable: ['x'],
  formula: ({ x }) => [tf.mul(x, tf.sigmoid(tf.mul(x, tf.add(tf.mul(tf.square(x), CUBIC), LINEAR))))],
  routes: {
    own: onePassEachWay(
      (x) => sigmoid(mul(add(mul(square(x), CUBIC), LINEAR), x)),
      (x, cdf) => mul(mul(cdf, sub(1, cdf)), add(mul(square(x), 3 * CUBIC), LINEAR)),
    ),
    tensorflow: {
      run: (ops, { x }) => {
        const cdf = ops.run('Sigmoid', [
          ops.run('Mul', [plus(ops, times(ops, ops.run('Square', [x]), CUBIC), LINEAR), x]),
        ]);
        return [ops.run('Mul', [x, cdf]), cdf];
      },
      saves: [1],
      backward: (ops, { x, dy }, [cdf]) => {
        const inner = ops.run('Mul', [plus(ops, times(ops, ops.run('Square', [x]), 3 * CUBIC), LINEAR), x]);
        return { x: () => ops.run('Mul', [ops.run('AddV2', [ops.run('SigmoidGrad', [cdf!, inner]), cdf!]), dy]) };
      },
    },
  },
});

const silu = defineFused<{ x: tf.Tensor }>('FulgurSilu', {
  inputs: ['x'],
  differentiable: ['x'],
  formula: ({ x }) => [tf.mul(x, tf.sigmoid(x))],
  routes: { own: onePassEachWay(sigmoid, (_, cdf) => mul(cdf, sub(1, cdf))) },
});

export const fusedSilu = (x: tf.Tensor): tf.Tensor => silu({ x }, {})[0];
export const exactGelu = (x: tf.Tensor): tf.Tensor => exact({ x }, {})[0];
export const tanhGelu = (x: tf.Tensor): tf.Tensor => approximate({ x }, {})[0];
