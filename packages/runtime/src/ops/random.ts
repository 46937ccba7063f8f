// tfjs's random tensors, drawn by TensorFlow when they are large. Given a seed, they keep tfjs's own values.
import * as tf from '@tensorflow/tfjs';
import { nativeBackend } from '../backend/binding.js';
import { scoped } from '../engine/ownership.js';
import { defineOp } from './support/define.js';
import { sample, seedTensor } from './support/stateless.js';

/** Below this many values, tfjs's loop costs less than the native calls. */
const LARGE = 8192;

// Taken before src/tfjs/random.ts replaces them.
const stock = {
  randomGamma: tf.randomGamma,
  randomNormal: tf.randomNormal,
  randomUniform: tf.randomUniform,
  truncatedNormal: tf.truncatedNormal,
};

type Shape = { shape: number[] };

const drawScaled = defineOp<Record<'seed' | 'scale' | 'offset', tf.Tensor>, Shape & { op: string }>('FulgurRandom', {
  routes: {
    tensorflow: {
      run: (ops, { seed, scale, offset }, { shape, op }) =>
        ops.run('AddV2', [ops.run('Mul', [sample(ops, op, shape, [seed]), scale]), offset]),
    },
  },
});

const drawIntegers = defineOp<Record<'seed' | 'min' | 'max', tf.Tensor>, Shape>('FulgurRandomInt', {
  routes: {
    tensorflow: {
      run: (ops, { seed, min, max }, { shape }) =>
        sample(ops, 'StatelessRandomUniformInt', shape, [seed, min, max], 'int32'),
    },
  },
});

const drawGamma = defineOp<Record<'seed' | 'alpha' | 'scale', tf.Tensor>, Shape>('FulgurRandomGamma', {
  routes: {
    tensorflow: {
      run: (ops, { seed, alpha, scale }, { shape }) =>
        ops.run('Mul', [sample(ops, 'StatelessRandomGammaV2', shape, [seed, alpha]), scale]),
    },
  },
});

function isLarge(shape: number[], seed: unknown): boolean {
  if ((seed !== undefined && seed !== null) || !nativeBackend()) return false;
  tf.util.assertNonNegativeIntegerDimensions(shape);
  return tf.util.sizeFromShape(shape) >= LARGE;
}

const isFloat = (dtype: tf.DataType | undefined): boolean => (dtype ?? 'float32') === 'float32';

const isIntegerRange = (min: number, max: number): boolean => min === (min | 0) && max === (max | 0) && min < max;

function scaled<R extends tf.Rank>(op: string, shape: number[], scale: number, offset: number): tf.Tensor<R> {
  return scoped(() =>
    drawScaled({ seed: seedTensor(), scale: tf.scalar(scale), offset: tf.scalar(offset) }, { shape: [...shape], op }),
  ) as tf.Tensor<R>;
}

function integers<R extends tf.Rank>(
  shape: tf.ShapeMap[R],
  min: number,
  max: number,
  seed?: number | string,
): tf.Tensor<R> {
  return scoped(() => {
    if (isLarge(shape, seed)) {
      const bounds = { min: tf.scalar(min, 'int32'), max: tf.scalar(max, 'int32') };
      return drawIntegers({ seed: seedTensor(), ...bounds }, { shape: [...shape] });
    }
    // tfjs rounds toward zero, so from a negative `min` it would draw 0 twice as often and `min` never.
    if (min >= 0) return stock.randomUniform(shape, min, max, 'int32', seed);
    return tf.add(stock.randomUniform(shape, 0, max - min, 'int32', seed), tf.scalar(min, 'int32'));
  }) as tf.Tensor<R>;
}

/** Values from `minval` up to `maxval`, all equally likely. */
export const randomUniform: typeof tf.randomUniform = (shape, minval = 0, maxval = 1, dtype, seed) => {
  if (dtype === 'int32' && isIntegerRange(minval, maxval)) return integers(shape, minval, maxval, seed);
  if (isFloat(dtype) && isLarge(shape, seed)) return scaled('StatelessRandomUniform', shape, maxval - minval, minval);
  return stock.randomUniform(shape, minval, maxval, dtype, seed);
};

/** Integers from `minval` up to but not including `maxval`, all equally likely. */
export const randomUniformInt: typeof tf.randomUniformInt = (shape, minval, maxval, seed) =>
  randomUniform(shape, minval, maxval, 'int32', seed);

/** Values from a normal distribution. */
export const randomNormal: typeof tf.randomNormal = (shape, mean = 0, stdDev = 1, dtype, seed) =>
  isFloat(dtype) && isLarge(shape, seed)
    ? scaled('StatelessRandomNormal', shape, stdDev, mean)
    : stock.randomNormal(shape, mean, stdDev, dtype, seed);

/** Values from the normal distribution of mean 0 and standard deviation 1. */
export const randomStandardNormal: typeof tf.randomStandardNormal = (shape, dtype, seed) =>
  randomNormal(shape, 0, 1, dtype, seed);

/** Values from a normal distribution, drawn again when more than two standard deviations from the mean. */
export const truncatedNormal: typeof tf.truncatedNormal = (shape, mean = 0, stdDev = 1, dtype, seed) =>
  isFloat(dtype) && isLarge(shape, seed)
    ? scaled('StatelessTruncatedNormal', shape, stdDev, mean)
    : stock.truncatedNormal(shape, mean, stdDev, dtype, seed);

/** Values from the gamma distribution of shape `alpha` and scale `beta`, which tfjs's docs call the inverse scale. */
export const randomGamma: typeof tf.randomGamma = (shape, alpha, beta, dtype, seed) => {
  if (!isFloat(dtype) || !isLarge(shape, seed)) return stock.randomGamma(shape, alpha, beta, dtype, seed);
  return scoped(() =>
    drawGamma({ seed: seedTensor(), alpha: tf.scalar(alpha), scale: tf.scalar(beta ?? 1) }, { shape: [...shape] }),
  ) as never;
};
