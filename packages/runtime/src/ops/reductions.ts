// Sums, means, extremes and norms over axes.
import * as tf from '@tensorflow/tfjs';
import type { NativeHandle } from '../backend/binding.js';
import { attr, FLOAT32, type NativeOps, type Operand } from '../backend/native-ops.js';
import { keptShape, range, sizeOf } from '../base/shapes.js';
import { stockOps, type Replacement } from '../engine/stock-ops.js';
import { select } from './selection.js';
import { defineGradient, defineOp, gradientFrom, type Gradient, type Route } from './support/define.js';
import { columnSums, reshape, viewAs } from './support/native-math.js';
import { asTensor, axesOf, castTo, reshapeTo, type Axes, type Unary } from './support/shapes.js';

interface UnreduceAttrs {
  shape: number[];
  axes: number[];
  divisor: number;
}

const MAX_BROADCAST_RANK = 5;
const BROADCAST_ATTRS = [...FLOAT32, attr.type('Tidx', 'int32')];

function unreduceByTiling({ dy }: { dy: tf.Tensor }, { shape, axes, divisor }: UnreduceAttrs): tf.Tensor {
  return sizeOf(shape) === 0 ? tf.zeros(shape) : dy.div(divisor).reshape(keptShape(shape, axes)).broadcastTo(shape);
}

function sumNatively(ops: NativeOps, { x }: Unary, { axis, keepDims = false }: tf.SumAttrs): NativeHandle {
  const axes = axesOf(axis, x.shape);
  const leavesChannels = x.rank > 1 && range(x.rank).every((at) => axes.includes(at) === at < x.rank - 1);
  // A bias gradient has faster ops.
  if (leavesChannels && x.dtype === 'float32' && x.size > 0) {
    const sums = columnSums(ops, x);
    return keepDims ? viewAs(ops, sums, keptShape(x.shape, axes)) : sums;
  }
  const attrs = [attr.type('T', x.dtype), attr.type('Tidx', 'int32'), attr.bool('keep_dims', keepDims)];
  return ops.run('Sum', [x, ops.ints(axes)], attrs);
}

/** A sum over leading axes is the gradient of a bias. */
const sumOfRows: Route<Unary, tf.SumAttrs> = {
  supports: ({ x }, { axis }) => {
    const axes = axesOf(axis, x.shape);
    const isLeading = axes.length > 0 && new Set(axes).size === axes.length && axes.every((at) => at < axes.length);
    return isLeading && sizeOf(x.shape.slice(axes.length)) > 1;
  },
  run: (ops, { x }, { axis, keepDims }) => {
    const axes = axesOf(axis, x.shape);
    const kept = x.shape.slice(axes.length);
    const [sums] = ops.kernel('BiasGrad', [kept.length > 1 ? reshape(ops, x, [-1, sizeOf(kept)]) : x, undefined]);
    return viewAs(ops, sums, keepDims ? keptShape(x.shape, axes) : kept);
  },
};

/** Spreads each value over the elements that were reduced to it. */
const unreduce = defineOp<{ dy: tf.Tensor }, UnreduceAttrs>('Unreduce', {
  formula: unreduceByTiling,
  routes: {
    tensorflow: {
      supports: (_, { shape }) => shape.length <= MAX_BROADCAST_RANK,
      run: (ops, { dy }, { shape, axes, divisor }) => {
        const linesUp = dy.rank === shape.length || axes.every((axis) => axis < axes.length);
        let values: Operand = linesUp ? dy : reshape(ops, dy, keptShape(shape, axes));
        if (divisor !== 1) values = ops.run('RealDiv', [values, ops.floats(divisor)]);
        return ops.run('BroadcastTo', [values, ops.ints(shape)], BROADCAST_ATTRS);
      },
    },
  },
  gradient: gradientFrom([], (ddx, _, { axes, divisor }: UnreduceAttrs) => ({
    dy: (shape) => reshapeTo(ddx.sum(axes).div(divisor), shape),
  })),
});

const spreadEvenly = (isMean: boolean): Gradient =>
  gradientFrom([], (dy, _, { axis }: tf.SumAttrs) => ({
    x: (shape) => {
      const axes = axesOf(axis, shape);
      const divisor = isMean ? sizeOf(axes.map((reduced) => shape[reduced]!)) : 1;
      return sizeOf(shape) === dy.size ? reshapeTo(dy, shape) : unreduce({ dy }, { shape, axes, divisor });
    },
  }));

defineOp('Sum', { routes: { own: sumOfRows, tensorflow: { run: sumNatively } }, gradient: spreadEvenly(false) });
defineOp('Mean', { gradient: spreadEvenly(true) });

/** As in PyTorch's `amax`, tied elements share the gradient evenly. */
function shareAmongExtremes(dy: tf.Tensor, x: tf.Tensor, y: tf.Tensor, axis: Axes): tf.Tensor {
  const axes = axesOf(axis, x.shape);
  const kept = keptShape(x.shape, axes);
  const isExtreme = tf.equal(x, reshapeTo(y, kept)).toFloat();
  return isExtreme.mul(reshapeTo(dy, kept).div(isExtreme.sum(axes, true)));
}

/** As in PyTorch, the gradient at zero is zero. */
export function euclideanNorm(value: tf.Tensor | tf.TensorLike, axis?: Axes, keepDims = false): tf.Tensor {
  const x = asTensor(value);
  const magnitudes = x.dtype === 'complex64' ? x.abs() : castTo(x, 'float32');
  const squares = tf.sum(magnitudes.square(), axis ?? undefined, keepDims);
  const isZero = squares.equal(0);
  return select(isZero, 0, select(isZero, 1, squares).sqrt());
}

defineGradient('Max', ['x', 'out'], (dy, [x, y], { reductionIndices }: tf.MaxAttrs) => ({
  x: () => shareAmongExtremes(dy, x, y, reductionIndices),
}));
defineGradient('Min', ['x', 'out'], (dy, [x, y], { axis }: tf.MinAttrs) => ({
  x: () => shareAmongExtremes(dy, x, y, axis),
}));

export const norm: Replacement<'norm'> = (x, ord = 'euclidean', axis, keepDims) => {
  // Over two axes, an order of 2 is the spectral norm, which tfjs refuses.
  const isEuclidean = ord === 'euclidean' || ord === 'fro' || (ord === 2 && [axis].flat().length === 1);
  return isEuclidean ? euclideanNorm(x, axis, keepDims) : stockOps.norm(x, ord, axis, keepDims);
};
