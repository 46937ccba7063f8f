// What the lazy graph has to know about particular kernels and TensorFlow ops.
import { TF_TYPE } from '../native/binding.js';
import type { Step } from './program.js';

/** Kernel attributes that are data, such as a threshold on a schedule. A new value must not mean a new graph. */
export const DATA_ATTRIBUTES: ReadonlyMap<string, readonly string[]> = new Map([
  ['Fill', ['value']],
  ['ClipByValue', ['clipValueMin', 'clipValueMax']],
  ['PadV2', ['constantValue']],
  ['OneHot', ['onValue', 'offValue']],
]);

const STATEFUL = /^(Random|Multinomial|TruncatedNormal|Print|Assert|CheckNumerics|DestroyResource)/;
const SHAPED_BY_VALUES = /^(Where|Unique|NonMaxSuppression|(Dense)?Bincount|Segment|Ragged|Sparse(?!Softmax))/;
/** These can refuse their inputs' values in ways that {@link safeRange} does not describe. */
const UNPREDICTABLE = /^(CropAndResize|BroadcastArgs|InvertPermutation|Cholesky|MatrixInverse|MatrixSolve)/;

/** The values of one int32 input that cannot make an op fail. A bound is one number, or one per index column. */
export interface SafeRange {
  input: number;
  least: number;
  most: number | number[];
}

/** Own ops that check their inputs' values themselves. Asked to, they give a verdict as a last output, and do not fail. */
export const CAN_RAISE_ALARM: ReadonlySet<string> = new Set(['FulgurCrossEntropy']);

const INT32_LIMIT = 2 ** 31;

export function safeRange({ op, inputs, outputs }: Step): SafeRange | undefined {
  const below = (input: number, size: number): SafeRange => ({ input, least: 0, most: size - 1 });
  const within = (input: number, shape: number[]): SafeRange => {
    const indexShape = inputs[input]!.shape;
    const columns = indexShape.length < 2 && op !== 'GatherNd' ? 1 : indexShape.at(-1);
    return { input, least: 0, most: shape.slice(0, columns).map((size) => size - 1) };
  };
  if (op === 'GatherV2') return below(1, inputs[0]!.shape.at((inputs[2]!.constant as Int32Array)[0]!)!);
  if (op === 'SparseSoftmaxCrossEntropyWithLogits') return below(1, inputs[0]!.shape[1]!);
  if (op === 'GatherNd' || op.startsWith('TensorScatter')) return within(1, inputs[0]!.shape);
  if (op === 'ScatterNd') return within(0, outputs[0]!.shape);
  // A negative segment is left out of the result.
  if (op.startsWith('UnsortedSegment')) return { ...below(1, outputs[0]!.shape[0]!), least: -INT32_LIMIT };
  if (outputs[0]?.dtype !== TF_TYPE.int32) return undefined;
  if (op === 'Pow') return { input: 1, least: 0, most: INT32_LIMIT - 1 };
  return /^(Floor|Real|Truncate)?(Div|Mod)$/.test(op) ? { input: 1, least: 1, most: INT32_LIMIT - 1 } : undefined;
}

/** Whether the op gives the same shapes, and does nothing else, each time that it runs on inputs of these shapes. */
export function isRepeatable(step: Step): boolean {
  if ([STATEFUL, SHAPED_BY_VALUES, UNPREDICTABLE].some((pattern) => pattern.test(step.op))) return false;
  if (step.op === 'GatherV2' && !step.inputs[2]!.constant) return false;
  // An op without outputs is run for its effect, which must stay within a resource that the kernel made.
  if (step.outputs.length === 0) return step.inputs.some(({ dtype }) => dtype === TF_TYPE.resource);
  const range = safeRange(step);
  return !range || step.inputs[range.input]!.dtype === TF_TYPE.int32;
}
