// Normalizations as ordinary ops: the kernels take only some shapes, and their constants are cached attributes.
import * as tf from '@tensorflow/tfjs';
import { defineRewrite } from './support/define.js';
import type { Unary } from './support/shapes.js';

type BatchNormInputs = Record<'x' | 'mean' | 'variance', tf.Tensor> & Partial<Record<'scale' | 'offset', tf.Tensor>>;

function batchNorm({ x, mean, variance, scale, offset }: BatchNormInputs, attrs: tf.FusedBatchNormAttrs): tf.Tensor {
  const inverseDeviation = variance.add(attrs.varianceEpsilon).rsqrt();
  const scaled = x.sub(mean).mul(scale ? inverseDeviation.mul(scale) : inverseDeviation);
  return offset ? scaled.add(offset) : scaled;
}

function localResponseNorm({ x }: Unary, { depthRadius, bias, alpha, beta }: tf.LRNAttrs): tf.Tensor {
  const width = 2 * depthRadius + 1;
  const squares = x.square().reshape<tf.Tensor3D>([-1, x.shape.at(-1)!, 1]);
  const padded = tf.pad(squares, [
    [0, 0],
    [depthRadius, depthRadius],
    [0, 0],
  ]);
  const means = tf.avgPool(padded, [1, width], 1, 'valid').reshape(x.shape);
  return x.mul(
    means
      .mul(alpha * width)
      .add(bias)
      .pow(-beta),
  );
}

defineRewrite('FusedBatchNorm', { to: batchNorm });
defineRewrite('LRN', { to: localResponseNorm });
