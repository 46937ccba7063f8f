// TensorFlow's Stateless* ops. Their seed is an input, so they keep no state and a program can repeat them.
import * as tf from '@tensorflow/tfjs';
import type { NativeHandle } from '../../backend/binding.js';
import { attr, type NativeOps, type Operand } from '../../backend/native-ops.js';
import { currentStream, RandomStream } from '../../base/random-stream.js';

export const SEED_TYPE = attr.type('Tseed', 'int32');

/** A seed that the user's seed alone decides, or with none, the next one of the current stream. */
export function seedTensor(seed?: number | string | null): tf.Tensor {
  const stream = seed === undefined || seed === null ? currentStream() : new RandomStream(String(seed));
  return tf.tensor1d(Int32Array.of(stream.nextUint32(), stream.nextUint32()), 'int32');
}

/** For the JavaScript backend: the stream that a seed tensor stands for. */
export const streamOfSeed = (seed: tf.Tensor): RandomStream => new RandomStream(...seed.dataSync());

/** Runs one of the ops whose inputs are a shape, a seed and the distribution's parameters. */
export function sample(
  ops: NativeOps,
  name: string,
  shape: readonly number[],
  seedAndParameters: readonly Operand[],
  dtype: 'float32' | 'int32' = 'float32',
): NativeHandle {
  return ops.run(
    name,
    [ops.ints(shape), ...seedAndParameters],
    [attr.type('dtype', dtype), attr.type('T', 'int32'), SEED_TYPE],
  );
}
