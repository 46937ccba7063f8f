// Turns elementwise arithmetic into one op, which passes over memory once.
import type { NativeHandle } from '../native/binding.js';
import type { NativeOps, Operand } from '../native/ops.js';
import { sizeOf } from '../repairs/shapes.js';
import { runOwn, suitOwnOps } from './ops.js';

const BINARY = ['add', 'sub', 'mul', 'div', 'maximum', 'minimum', 'whereActive'] as const;
const UNARY = ['neg', 'abs', 'sqrt', 'copy', 'relu', 'exp', 'sigmoid', 'tanh', 'normalCdf'] as const;
const ROUNDINGS = ['float16', 'bfloat16'] as const;
/** In the order of `Operation` in cpp/elementwise.cc. */
const OPERATIONS = [...BINARY, ...UNARY, ...ROUNDINGS];

class Instruction {
  constructor(
    readonly operation: number,
    readonly a: Expression,
    readonly b: Expression,
  ) {}
}

export type Expression = Operand | number | Instruction;

type Builders = Record<(typeof BINARY)[number], (a: Expression, b: Expression) => Expression> &
  Record<(typeof UNARY | typeof ROUNDINGS)[number] | 'square', (x: Expression) => Expression>;

/** These only build expressions. `whereActive(dy, y)` is ReLU's gradient. */
export const expressions = {
  ...Object.fromEntries(
    OPERATIONS.map((name, operation) => [name, (a: Expression, b = a) => new Instruction(operation, a, b)]),
  ),
  square: (x: Expression) => new Instruction(OPERATIONS.indexOf('mul'), x, x),
} as Builders;

/** The operand that a result would have the shape of. */
function largestOf(operands: readonly Operand[]): Operand {
  return operands.reduce((best, next) =>
    (sizeOf(next.shape) - sizeOf(best.shape) || next.shape.length - best.shape.length) > 0 ? next : best,
  );
}

/** Whether `shape` broadcasts to `whole` along leading and trailing axes only. */
function isRunOf(shape: readonly number[], whole: readonly number[]): boolean {
  const added = whole.length - shape.length;
  const [first, last] = [shape.findIndex((size) => size > 1), shape.findLastIndex((size) => size > 1)];
  return added >= 0 && shape.every((size, axis) => axis < first || axis > last || size === whole[axis + added]);
}

/** Whether {@link evaluate} takes expressions of these operands. */
export function canEvaluate(...operands: Operand[]): boolean {
  if (!suitOwnOps(...operands)) return false;
  const whole = largestOf(operands).shape;
  return operands.every(({ shape }) => isRunOf(shape, whole));
}

/** The results must be distinct, and none a bare operand. Each gets the shape of the largest operand. */
export function evaluate(ops: NativeOps, results: readonly Expression[]): NativeHandle[] {
  const leaves: (Operand | number)[] = [];
  const instructions: Instruction[] = [];
  const visit = (node: Expression): void => {
    if (!(node instanceof Instruction)) {
      if (!leaves.includes(node)) leaves.push(node);
    } else if (!instructions.includes(node)) {
      visit(node.a);
      visit(node.b);
      instructions.push(node);
    }
  };
  results.forEach(visit);
  const values: Expression[] = [...leaves, ...instructions];
  const inputs = leaves.map((leaf) => (typeof leaf === 'number' ? ops.floats(leaf) : leaf));
  const program = [inputs.indexOf(largestOf(inputs))];
  for (const node of instructions) {
    program.push(node.operation, values.indexOf(node.a), values.indexOf(node.b), results.indexOf(node));
  }
  return runOwn(ops, 'Elementwise', inputs, program, results.length);
}
