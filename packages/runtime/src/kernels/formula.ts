// Lets a kernel's maths be written once, then run as TensorFlow's own ops or, on other backends, as tfjs ops.
import * as tf from '@tensorflow/tfjs';
import { defineKernel } from '../engine/define-kernel.js';
import { alias } from '../engine/ownership.js';
import type { NativeHandle } from '../native/binding.js';
import { attr, FLOAT32, type NativeOps, type Operand } from '../native/ops.js';
import { canEvaluate, evaluate, expressions, type Expression } from '../own/elementwise.js';
import { runOwn, suitOwnOps } from '../own/ops.js';

type Unary = 'neg' | 'abs' | 'sqrt' | 'square' | 'copy';
type Binary = 'add' | 'sub' | 'mul' | 'div' | 'maximum' | 'minimum';
/** These reduce a whole tensor to a scalar. */
type Reduction = 'sum' | 'max' | 'halfSumOfSquares' | 'allFinite';

/** Arithmetic on float32 values of type `T`, value by value. */
export type Elementwise<T> = Record<Unary, (x: T) => T> & Record<Binary, (a: T, b: T) => T>;

/** `allFinite` and `anyFalse` give booleans. */
export type Maths<T> = Elementwise<T> &
  Record<Reduction, (x: T) => T> & {
    pow: (a: T, b: T) => T;
    constant: (value: number) => T;
    stack: (scalars: T[]) => T;
    anyFalse: (flags: T[]) => T;
  };

const tfjsMaths: Maths<tf.Tensor> = {
  neg: tf.neg,
  abs: tf.abs,
  sqrt: tf.sqrt,
  square: tf.square,
  copy: alias,
  add: tf.add,
  sub: tf.sub,
  mul: tf.mul,
  div: tf.div,
  pow: tf.pow,
  maximum: tf.maximum,
  minimum: tf.minimum,
  sum: tf.sum,
  max: tf.max,
  halfSumOfSquares: (x) => tf.div(tf.sum(tf.square(x)), 2),
  allFinite: (x) => tf.all(tf.isFinite(x)),
  constant: tf.scalar,
  stack: tf.stack,
  anyFalse: (flags) => tf.logicalNot(tf.all(tf.stack(flags))),
};

const AXES_ATTRS = [attr.type('Tidx', 'int32'), attr.bool('keep_dims', false)];
const REDUCTION_ATTRS = [...FLOAT32, ...AXES_ATTRS];

export function nativeMaths(ops: NativeOps): Maths<Operand> {
  const unary = (name: string) => (x: Operand) => ops.run(name, [x]);
  const binary = (name: string) => (a: Operand, b: Operand) => ops.run(name, [a, b]);
  const reduce = (name: string, x: Operand, attrs = REDUCTION_ATTRS) =>
    ops.run(name, [x, ops.ints([...x.shape.keys()])], attrs);
  const pack = (scalars: Operand[], type: 'float32' | 'bool') =>
    ops.run('Pack', scalars, [attr.type('T', type), attr.int('N', scalars.length), attr.int('axis', 0)]);
  return {
    neg: unary('Neg'),
    abs: unary('Abs'),
    sqrt: unary('Sqrt'),
    square: unary('Square'),
    copy: unary('Identity'),
    add: binary('AddV2'),
    sub: binary('Sub'),
    mul: (a, b) => (canEvaluate(a, b) ? evaluate(ops, [expressions.mul(a, b)])[0]! : ops.run('Mul', [a, b])),
    div: binary('RealDiv'),
    pow: binary('Pow'),
    maximum: binary('Maximum'),
    minimum: binary('Minimum'),
    sum: (x) => reduce('Sum', x),
    max: (x) => reduce('Max', x),
    halfSumOfSquares: (x) => (suitOwnOps(x) ? runOwn(ops, 'HalfSumOfSquares', [x])[0] : ops.run('L2Loss', [x])),
    allFinite: (x) =>
      suitOwnOps(x)
        ? ops.run('IsFinite', runOwn(ops, 'ZeroIfFinite', [x]))
        : reduce('All', ops.run('IsFinite', [x]), AXES_ATTRS),
    constant: (value) => ops.floats(value),
    stack: (scalars) => pack(scalars, 'float32'),
    anyFalse: (flags) => ops.run('LogicalNot', [reduce('All', pack(flags, 'bool'), AXES_ATTRS)], []),
  };
}

/** Named inputs of a formula. An optional one that is left out switches its term off. */
export type Inputs<T, Required extends string, Optional extends string = never> = Record<Required, T> &
  Partial<Record<Optional, T>>;

/** Gives new, distinct values: an input that is to be returned goes through `copy`. */
export type Formula<Required extends string, Optional extends string, Attrs> = <T>(
  maths: Maths<T>,
  inputs: Inputs<T, Required, Optional>,
  attrs: Attrs,
) => T[];

export type FormulaKernel<Required extends string, Optional extends string, Attrs> = (
  inputs: Inputs<tf.Tensor, Required, Optional>,
  attrs: Attrs,
) => tf.Tensor[];

/** Registers `formula` as one kernel, without a gradient. */
export function defineFormula<Required extends string, Optional extends string, Attrs extends object>(
  name: string,
  formula: Formula<Required, Optional, Attrs>,
): FormulaKernel<Required, Optional, Attrs> {
  return defineKernel<Inputs<tf.Tensor, Required, Optional>, Attrs, tf.Tensor[]>(name, {
    portable: (inputs, attrs) => formula(tfjsMaths, inputs, attrs),
    native: (ops, inputs, attrs) =>
      formula<Operand>(nativeMaths(ops), inputs, attrs).map((result) => ops.toTensor(result as NativeHandle)),
  });
}

/** A formula whose results all have the shape of its largest input. Fulgur's own ops run it in one pass. */
export function defineElementwise<Required extends string, Optional extends string, Attrs extends object>(
  name: string,
  formula: <T>(maths: Elementwise<T>, inputs: Inputs<T, Required, Optional>, attrs: Attrs) => T[],
): FormulaKernel<Required, Optional, Attrs> {
  return defineKernel<Inputs<tf.Tensor, Required, Optional>, Attrs, tf.Tensor[]>(name, {
    portable: (inputs, attrs) => formula(tfjsMaths, inputs, attrs),
    native: (ops, inputs, attrs) => {
      const given = Object.values<tf.Tensor | undefined>(inputs).filter((input) => input !== undefined);
      const results = canEvaluate(...given)
        ? evaluate(ops, formula<Expression>(expressions, inputs, attrs))
        : formula<Operand>(nativeMaths(ops), inputs, attrs);
      return results.map((result) => ops.toTensor(result as NativeHandle));
    },
  });
}
