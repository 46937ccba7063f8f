// Puts own ops behind tfjs's kernels, for the calls that they suit. Any other call runs as before.
import * as tf from '@tensorflow/tfjs';
import { replaceKernel } from '../engine/define-kernel.js';
import { NATIVE_BACKEND, type NativeBackend, type NativeHandle } from '../native/binding.js';
import { NativeOps, type Operand } from '../native/ops.js';
import { keptShape, axesOf, sameShape, sizeOf, type Unary } from '../repairs/shapes.js';
import { perAxis, type WindowAttrs } from '../repairs/ops/windows.js';
import { reshape, viewAs } from '../kernels/native-math.js';
import { canEvaluate, evaluate, expressions, type Expression } from './elementwise.js';
import { hasOwnOps, runOwn, suitOwnOps } from './ops.js';
import { product } from './product.js';

type Tensors<Name extends string> = Record<Name, tf.Tensor>;

/** `route` gives undefined to decline. It is not asked unless all inputs are float32 and none is empty. */
function takeOver<Inputs, Attrs = object>(
  name: string,
  route: (ops: NativeOps, inputs: Inputs, attrs: Attrs) => NativeHandle | undefined,
): void {
  const { kernelFunc: previous } = tf.getKernel(name, NATIVE_BACKEND);
  replaceKernel(name, NATIVE_BACKEND, (call) => {
    if (!suitOwnOps(...Object.values(call.inputs))) return previous(call);
    const result = NativeOps.with(call.backend as NativeBackend, (ops) => {
      const handle = route(ops, call.inputs as Inputs, call.attrs as Attrs);
      return handle && ops.toTensor(handle);
    });
    return result ?? previous(call);
  });
}

/** On fewer values TensorFlow's op stays on the calling thread, and costs less to call. */
const FEWEST_VALUES = 8192;

function takeOverElementwise(): void {
  const { add, sub, mul, div, square, whereActive, neg, relu, sigmoid, tanh } = expressions;
  const formulas: Record<string, (inputs: Tensors<'a' | 'b' | 'x' | 'y' | 'dy'>) => Expression> = {
    Add: ({ a, b }) => add(a, b),
    Sub: ({ a, b }) => sub(a, b),
    Multiply: ({ a, b }) => mul(a, b),
    RealDiv: ({ a, b }) => div(a, b),
    Neg: ({ x }) => neg(x),
    Square: ({ x }) => square(x),
    Relu: ({ x }) => relu(x),
    Sigmoid: ({ x }) => sigmoid(x),
    Tanh: ({ x }) => tanh(x),
    ReluGrad: ({ dy, y }) => whereActive(dy, y),
    SigmoidGrad: ({ dy, y }) => mul(mul(dy, y), sub(1, y)),
    TanhGrad: ({ dy, y }) => mul(dy, sub(1, square(y))),
  };
  for (const [name, formula] of Object.entries(formulas)) {
    takeOver<Parameters<typeof formula>[0]>(name, (ops, inputs) => {
      const operands = Object.values(inputs);
      // TensorFlow's route to ReLU's gradient takes two ops, and treats an infinity otherwise.
      const pays = name === 'ReluGrad' || operands.some(({ size }) => size >= FEWEST_VALUES);
      const suits = pays && canEvaluate(...operands);
      return suits ? evaluate(ops, [formula(inputs)])[0] : undefined;
    });
  }
}

function takeOverProducts(): void {
  takeOver<Tensors<'a' | 'b'>, tf.BatchMatMulAttrs>('BatchMatMul', (ops, { a, b }, { transposeA, transposeB }) => {
    if (a.rank < 2 || b.rank < 2 || !sameShape(a.shape.slice(0, -2), b.shape.slice(0, -2))) return undefined;
    if (a.shape.at(transposeA ? -2 : -1) !== b.shape.at(transposeB ? -1 : -2)) return undefined;
    if (a.rank > 2) return runOwn(ops, 'BatchMatMul', [a, b], [transposeA, transposeB])[0];
    return product(ops, a, b, { transposeA, transposeB });
  });
  takeOver<Tensors<'a' | 'b' | 'bias'>, tf._FusedMatMulAttrs>('_FusedMatMul', (ops, { a, b, bias }, attrs) => {
    const isPlain = a.rank === 2 && b.rank === 2 && hasPlainEpilogue(bias, b.shape[attrs.transposeB ? 0 : 1]!, attrs);
    const { transposeA, transposeB, activation } = attrs;
    return isPlain ? product(ops, a, b, { transposeA, transposeB, bias, relu: activation === 'relu' }) : undefined;
  });
}

function hasPlainEpilogue(bias: tf.Tensor | undefined, channels: number, { activation }: { activation?: string }) {
  return (!bias || sameShape(bias.shape, [channels])) && ['linear', 'relu'].includes(activation ?? 'linear');
}

type ImageAttrs = WindowAttrs & { dataFormat?: string; activation?: string };

/** The options that cpp/windows.h starts with, if it describes this walk of a `window` over `images`. */
function walkOptions(images: number[], window: number[], attrs: ImageAttrs): (number | boolean)[] | undefined {
  const { strides, pad, dilations = 1, dataFormat = 'NHWC' } = attrs;
  const fits = pad === 'same' || (pad === 'valid' && images[1]! >= window[0]! && images[2]! >= window[1]!);
  const isDense = perAxis(dilations, 0) === 1 && perAxis(dilations, 1) === 1;
  if ([...window, ...[strides].flat()].includes(0)) return undefined;
  if (images.length !== 4 || images.includes(0) || !fits || !isDense || dataFormat !== 'NHWC') return undefined;
  return [perAxis(strides, 0), perAxis(strides, 1), pad === 'same'];
}

/**
 * With strides or few channels, the own op holds the gradient of each window of a whole image. cpp/convolution.cc has
 * the same limit.
 */
function spreadsTooFar(dy: tf.Tensor, filter: tf.Tensor, { strides }: ImageAttrs): boolean {
  const convolvesBack = perAxis(strides, 0) === 1 && perAxis(strides, 1) === 1 && filter.shape[2]! >= 8;
  return !convolvesBack && dy.shape[1]! * dy.shape[2]! * sizeOf(filter.shape.slice(0, 3)) > 2 ** 22;
}

function takeOverConvolutions(): void {
  const optionsFor = (images: number[], filter: number[], attrs: ImageAttrs) =>
    filter.length === 4 && filter[2] === images[3] ? walkOptions(images, filter, attrs) : undefined;
  for (const name of ['Conv2D', 'FusedConv2D']) {
    takeOver<Tensors<'x' | 'filter' | 'bias'>, ImageAttrs>(name, (ops, { x, filter, bias }, attrs) => {
      const options = optionsFor(x.shape, filter.shape, attrs);
      if (!options || !hasPlainEpilogue(bias, filter.shape[3]!, attrs)) return undefined;
      return runOwn(ops, 'Conv2D', [x, filter, bias], [...options, attrs.activation === 'relu'])[0];
    });
  }
  takeOver<Tensors<'dy' | 'filter'>, ImageAttrs & { inputShape: number[] }>(
    'Conv2DBackpropInput',
    (ops, { dy, filter }, attrs) => {
      const options = optionsFor(attrs.inputShape, filter.shape, attrs);
      if (options && spreadsTooFar(dy, filter, attrs)) return undefined;
      return options && runOwn(ops, 'Conv2DByInput', [dy, filter, ops.ints(attrs.inputShape)], options)[0];
    },
  );
  takeOver<Tensors<'x' | 'dy'>, ImageAttrs & { filterShape: number[] }>(
    'Conv2DBackpropFilter',
    (ops, { x, dy }, attrs) => {
      const options = optionsFor(x.shape, attrs.filterShape, attrs);
      return options && runOwn(ops, 'Conv2DByFilter', [x, dy, ops.ints(attrs.filterShape)], options)[0];
    },
  );
}

function takeOverPooling(): void {
  type PoolAttrs = ImageAttrs & { filterSize: number | number[] };
  const pool = (ops: NativeOps, name: string, inputs: [Operand, ...Operand[]], attrs: PoolAttrs) => {
    const window = [perAxis(attrs.filterSize, 0), perAxis(attrs.filterSize, 1)];
    const options = walkOptions(inputs[0].shape, window, attrs);
    return options && runOwn(ops, name, inputs, [...options, ...window])[0];
  };
  takeOver<Unary, PoolAttrs>('MaxPool', (ops, { x }, attrs) => pool(ops, 'MaxPool', [x], attrs));
  takeOver<Tensors<'dy' | 'input' | 'output'>, PoolAttrs>('MaxPoolGrad', (ops, { dy, input, output }, attrs) =>
    pool(ops, 'MaxPoolGrad', [input, output, dy], attrs),
  );
}

function takeOverOthers(): void {
  takeOver<Unary, tf.TransposeAttrs>('Transpose', (ops, { x }, { perm }) =>
    x.size >= FEWEST_VALUES && new Set(perm).size === x.rank ? runOwn(ops, 'Transpose', [x], perm)[0] : undefined,
  );
  // A sum over leading axes is the gradient of a bias.
  takeOver<Unary, tf.SumAttrs>('Sum', (ops, { x }, { axis, keepDims }) => {
    const axes = axesOf(axis, x.shape);
    const kept = x.shape.slice(axes.length);
    const isLeading = axes.length > 0 && new Set(axes).size === axes.length && axes.every((at) => at < axes.length);
    const width = sizeOf(kept);
    if (!isLeading || width === 1) return undefined;
    const [sums] = runOwn(ops, 'BiasGrad', [kept.length > 1 ? reshape(ops, x, [-1, width]) : x, undefined]);
    return viewAs(ops, sums, keepDims ? keptShape(x.shape, axes) : kept);
  });
}

/** It comes after the repairs, whose kernels serve what is declined. */
export function installOwnOps(): void {
  if (!hasOwnOps()) return;
  takeOverElementwise();
  takeOverProducts();
  takeOverConvolutions();
  takeOverPooling();
  takeOverOthers();
}
