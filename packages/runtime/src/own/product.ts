// The product of two matrices, by whichever of the own op and oneDNN is faster.
import type * as tf from '@tensorflow/tfjs';
import { viewAs } from '../kernels/native-math.js';
import type { NativeHandle } from '../native/binding.js';
import { attr, FLOAT32, type NativeOps, type Operand } from '../native/ops.js';
import { sizeOf } from '../repairs/shapes.js';
import { evaluate, expressions } from './elementwise.js';
import { runOwn } from './ops.js';

export interface ProductOptions extends Partial<tf.BatchMatMulAttrs> {
  bias?: Operand;
  relu?: boolean;
}

/** oneDNN pays more per call, but is ahead on very large products, and on a vector times a large matrix. */
function suitsOneDnn(rows: number, columns: number, depth: number): boolean {
  const shorter = Math.min(rows, columns);
  if (shorter === 1) return rows * columns >= 256 && rows * columns * depth >= 2 ** 20;
  return Math.min(shorter, depth) >= 512 && rows * columns * depth >= 2 ** 30;
}

const asMatrix = ({ shape }: Operand): [number, number] => [sizeOf(shape.slice(0, -1)), shape.at(-1)!];

/** Each factor's leading axes count as the rows of one matrix. The result keeps those of `a`, unless it is transposed. */
export function product(ops: NativeOps, a: Operand, b: Operand, options: ProductOptions): NativeHandle {
  const { transposeA = false, transposeB = false, bias, relu = false } = options;
  const [left, right] = [asMatrix(a), asMatrix(b)];
  const [rows, columns] = [left[transposeA ? 1 : 0], right[transposeB ? 0 : 1]];
  if (!suitsOneDnn(rows, columns, left[transposeA ? 0 : 1])) {
    return runOwn(ops, 'MatMul', [a, b, bias], [transposeA, transposeB, relu])[0];
  }
  const flags = [...FLOAT32, attr.bool('transpose_a', transposeA), attr.bool('transpose_b', transposeB)];
  const matrix = ops.run('MatMul', [viewAs(ops, a, left), viewAs(ops, b, right)], flags);
  const result = transposeA ? matrix : viewAs(ops, matrix, [...a.shape.slice(0, -1), columns]);
  if (!bias && !relu) return result;
  const sum = bias ? expressions.add(result, bias) : result;
  return evaluate(ops, [relu ? expressions.relu(sum) : sum])[0]!;
}
