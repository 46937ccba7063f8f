// Attention that holds all its scores, as one op of TensorFlow's each way, with no transposed copy and few passes.
import * as tf from '@tensorflow/tfjs';
import type { NativeHandle } from '../backend/binding.js';
import { attr, FLOAT32, type NativeOps, type Operand } from '../backend/native-ops.js';
import { defineFused, type FusedOutputs } from './support/define-fused.js';
import { defineOp } from './support/define.js';
import { fill, matMul, sum, sumTo, times } from './support/native-math.js';

/** The leading axes of `query`, `key` and `value` are the same. */
interface Inputs {
  query: tf.Tensor;
  key: tf.Tensor;
  value: tf.Tensor;
  /** Added to the scores. No row may be all -Infinity. */
  bias?: tf.Tensor;
  /** Multiplies the attention weights. */
  dropout?: tf.Tensor;
}

interface Attrs {
  scale: number;
  isCausal: boolean;
}

const lengthOf = (sequence: tf.Tensor): number => sequence.shape.at(-2)!;

function formula({ query, key, value, bias, dropout }: Inputs, { scale, isCausal }: Attrs): FusedOutputs {
  let scores = tf.matMul(tf.mul(query, scale), key, false, true);
  if (isCausal) scores = tf.add(scores, causalBias(lengthOf(query), lengthOf(key)));
  if (bias) scores = tf.add(scores, bias);
  const weights = tf.softmax(scores);
  return [tf.matMul(dropout ? tf.mul(weights, dropout) : weights, value)];
}

function nativeCausalBias(ops: NativeOps, rows: number, columns: number): NativeHandle {
  const band = [fill(ops, [rows, columns], 1), ops.ints(-1), ops.ints(0)];
  return ops.run('Log', [ops.run('MatrixBandPart', band, [...FLOAT32, attr.type('Tindex', 'int32')])]);
}

const causalKernel = defineOp<object, { rows: number; columns: number }>('FulgurCausalBias', {
  formula: (_, { rows, columns }) =>
    tf.log(tf.cast(tf.greaterEqual(tf.expandDims(tf.range(0, rows), 1), tf.range(0, columns)), 'float32')),
  routes: { tensorflow: { run: (ops, _, { rows, columns }) => nativeCausalBias(ops, rows, columns) } },
});

/** 0 on and below the diagonal, -Infinity above it. */
export const causalBias = (rows: number, columns: number): tf.Tensor => causalKernel({}, { rows, columns });

function scoresGradient(ops: NativeOps, inputs: Inputs & { dy: tf.Tensor }, result: Operand, weights: Operand) {
  const { value, dropout, dy } = inputs;
  // Softmax's gradient needs each row's Σ weight·dWeight, which equals the shorter Σ result·dy.
  const rowTerms = sum(ops, ops.run('Mul', [result, dy]), -1, true);
  const dKept = matMul(ops, dy, value, false, true);
  const dWeights = dropout ? ops.run('Mul', [dKept, dropout]) : dKept;
  return ops.run('Mul', [ops.run('Sub', [dWeights, rowTerms]), weights]);
}

const fused = defineFused<Inputs, Attrs>('FulgurWholeAttention', {
  inputs: ['query', 'key', 'value', 'bias', 'dropout'],
  differentiable: ['query', 'key', 'value', 'bias'],
  formula,
  hasProducts: true,
  routes: {
    tensorflow: {
      run: (ops, { query, key, value, bias, dropout }, { scale, isCausal }) => {
        const scaled = times(ops, query, scale);
        let scores = matMul(ops, scaled, key, false, true);
        if (isCausal) scores = ops.run('AddV2', [scores, nativeCausalBias(ops, lengthOf(query), lengthOf(key))]);
        if (bias) scores = ops.run('AddV2', [scores, bias]);
        const weights = ops.run('Softmax', [scores]);
        return [matMul(ops, dropout ? ops.run('Mul', [weights, dropout]) : weights, value), weights, scaled];
      },
      saves: [0, 1, 2],
      backward: (ops, inputs, [result, weights, scaled], { scale }) => {
        const { key, bias, dropout, dy } = inputs;
        const dScores = scoresGradient(ops, inputs, result!, weights!);
        return {
          query: () => times(ops, matMul(ops, dScores, key), scale),
          key: () => matMul(ops, dScores, scaled!, true),
          value: () => matMul(ops, dropout ? ops.run('Mul', [weights!, dropout]) : weights!, dy, true),
          bias: () => sumTo(ops, dScores, bias!.shape),
        };
      },
    },
  },
});

export const wholeAttention = (inputs: Inputs, attrs: Attrs): tf.Tensor => fused(inputs, attrs)[0];
