// Running sums and products. No gradient here divides, so zeros among the factors are safe.
import * as tf from '@tensorflow/tfjs';
import { range, sizeOf } from '../base/shapes.js';
import { callKernel, type Rewrite } from '../engine/dispatch.js';
import { defineGradient, defineOp, gradientFrom } from './support/define.js';
import { axesOf, axisOf, permute, type Unary } from './support/shapes.js';

function cumprodGradient(dy: tf.Tensor, x: tf.Tensor, { axis, exclusive, reverse }: tf.CumprodAttrs): tf.Tensor {
  const length = x.shape[axis]!;
  /** At each place, the value `steps` further along the scan, or zero past its end. */
  const ahead = (values: tf.Tensor, steps: number): tf.Tensor => {
    const paddings = x.shape.map((_, at): [number, number] =>
      at !== axis ? [0, 0] : reverse ? [steps, 0] : [0, steps],
    );
    const begin = x.shape.map((_, at) => (at === axis && !reverse ? steps : 0));
    return tf.slice(tf.pad(values, paddings), begin, x.shape);
  };
  // Solves total[i] = dy[i] + x[i + 1] * total[i + 1], covering twice the distance in each round.
  let total = exclusive ? ahead(dy, 1) : dy;
  let factor = ahead(x, 1);
  for (let steps = 1; steps < length; steps *= 2) {
    total = total.add(factor.mul(ahead(total, steps)));
    factor = factor.mul(ahead(factor, steps));
  }
  return tf.cumprod(x, axis, true, reverse).mul(total);
}

function prodGradient(dy: tf.Tensor, x: tf.Tensor, axes: number[]): tf.Tensor {
  const order = [...range(x.rank).filter((axis) => !axes.includes(axis)), ...axes];
  const moved = permute(x, order);
  const rows = moved.reshape([dy.size, sizeOf(axes.map((axis) => x.shape[axis]!))]);
  const others = tf.cumprod(rows, 1, true, false).mul(tf.cumprod(rows, 1, true, true));
  const gradient = others.mul(dy.reshape([dy.size, 1])).reshape(moved.shape);
  return permute(gradient, tf.backend_util.getUndoAxesPermutation(order));
}

const countAxisFromFront = (name: string): Rewrite<Unary, tf.CumsumAttrs> => ({
  when: (_, { axis }) => axis < 0,
  to: ({ x }, attrs) => callKernel(name, { x }, { ...attrs, axis: axisOf(attrs.axis, x.shape) }),
});

defineOp('Cumsum', {
  rewrites: [countAxisFromFront('Cumsum')],
  gradient: gradientFrom([], (dy, _, { axis, exclusive, reverse }: tf.CumsumAttrs) => ({
    x: () => tf.cumsum(dy, axis, exclusive, !reverse),
  })),
});

defineOp('Cumprod', {
  rewrites: [countAxisFromFront('Cumprod')],
  gradient: gradientFrom(['x'], (dy, [x], attrs: tf.CumprodAttrs) => ({ x: () => cumprodGradient(dy, x, attrs) })),
});

defineGradient('Prod', ['x'], (dy, [x], { axis }: tf.ProdAttrs) => ({
  x: () => prodGradient(dy, x, axesOf(axis, x.shape)),
}));
