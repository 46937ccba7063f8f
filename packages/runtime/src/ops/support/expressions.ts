// Turns elementwise arithmetic into one op, which passes over memory once.
import { kernelFact } from '../../backend/addon.js';
import type { NativeHandle } from '../../backend/binding.js';
import type { NativeOps, Operand } from '../../backend/native-ops.js';
import { sizeOf } from '../../base/shapes.js';
import type { Route } from './define.js';

const BINARY = ['add', 'sub', 'mul', 'div', 'maximum', 'minimum', 'whereActive'] as const;
const UNARY = [
  'neg',
  'abs',
  'sqrt',
  'copy',
  'relu',
  'exp',
  'sigmoid',
  'tanh',
  'normalCdf',
  'float16',
  'bfloat16',
] as const;

class Instruction {
  constructor(
    /** The name of a loop in cpp/kernels/elementwise.cc. */
    readonly operation: string,
    readonly a: Expression,
    readonly b: Expression,
  ) {}
}

export type Expression = Operand | number | Instruction;

type Builders = Record<(typeof BINARY)[number], (a: Expression, b: Expression) => Expression> &
  Record<(typeof UNARY)[number] | 'square', (x: Expression) => Expression>;

/** These only build expressions. `whereActive(dy, y)` is ReLU's gradient. */
export const expressions = {
  ...Object.fromEntries(
    [...BINARY, ...UNARY].map((name) => [name, (a: Expression, b = a) => new Instruction(name, a, b)]),
  ),
  square: (x: Expression) => new Instruction('mul', x, x),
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

/** Whether these broadcast in a way that {@link evaluate} can follow. */
export function canEvaluate(operands: readonly Operand[]): boolean {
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
    program.push(
      kernelFact(`Elementwise.${node.operation}`),
      values.indexOf(node.a),
      values.indexOf(node.b),
      results.indexOf(node),
    );
  }
  return ops.kernel('Elementwise', inputs, program, results.length);
}

/** On fewer values TensorFlow's op stays on the calling thread, and costs less to call. */
export const FEWEST_VALUES = 8192;

/** The `own` route of an elementwise op, for calls on at least `fewest` values. */
export function inOnePass<Inputs extends object>(
  expression: (inputs: Inputs) => Expression,
  fewest = FEWEST_VALUES,
): Route<Inputs, object> {
  return {
    supports: (inputs) => {
      const operands = Object.values(inputs) as Operand[];
      return operands.some(({ shape }) => sizeOf(shape) >= fewest) && canEvaluate(operands);
    },
    run: (ops, inputs) => evaluate(ops, [expression(inputs)])[0]!,
  };
}
