// tfjs's own loses its seed natively, and in JavaScript draws the same numbers for every row.
import * as tf from '@tensorflow/tfjs';
import { attr, FLOAT32 } from '../backend/native-ops.js';
import { checkValue, rules } from '../base/options.js';
import { isTensor } from '../engine/containers.js';
import { scoped } from '../engine/ownership.js';
import { defineOp, defineRewrite } from './support/define.js';
import { SEED_TYPE, seedTensor, streamOfSeed } from './support/stateless.js';

const draw = defineOp<Record<'logits' | 'seed', tf.Tensor>, { numSamples: number }>('FulgurMultinomial', {
  formula: ({ logits, seed }, { numSamples }) => {
    const stream = streamOfSeed(seed);
    const rows = tf.cumsum(tf.softmax(logits), 1).arraySync() as number[][];
    const samples = rows.flatMap((bounds) =>
      Array.from({ length: numSamples }, () => {
        const point = stream.nextFloat() * bounds.at(-1)!;
        return bounds.findIndex((bound) => point < bound);
      }),
    );
    return tf.tensor2d(Int32Array.from(samples), [rows.length, numSamples], 'int32');
  },
  routes: {
    tensorflow: {
      run: (ops, { logits, seed }, { numSamples }) => {
        const attrs = [...FLOAT32, SEED_TYPE, attr.type('output_dtype', 'int32')];
        return ops.run('StatelessMultinomial', [logits, ops.ints(numSamples), seed], attrs);
      },
    },
  },
});

const OUTCOMES = rules.custom(
  '[outcomes] or [batch, outcomes]',
  (shape) => Array.isArray(shape) && (shape.length === 1 || shape.length === 2) && shape.at(-1) > 0,
);

/** Draws `numSamples` indices from each row of logits, or of probabilities if `normalized`. */
export const multinomial: typeof tf.multinomial = (logits, numSamples, seed, normalized = false) =>
  scoped(() => {
    const given = isTensor(logits) ? logits : tf.tensor(logits);
    checkValue('multinomial', 'the shape of the logits', given.shape, OUTCOMES);
    checkValue('multinomial', 'numSamples', numSamples, rules.integerFrom(0));
    const rows = tf.reshape(tf.cast(given, 'float32'), [-1, given.shape.at(-1)!]);
    const samples = draw({ logits: normalized ? tf.log(rows) : rows, seed: seedTensor(seed) }, { numSamples });
    return (given.rank === 1 ? tf.reshape(samples, [numSamples]) : samples) as tf.Tensor1D | tf.Tensor2D;
  });

// For code that imported tfjs's `multinomial` before it was replaced. As a rewrite, it draws a new seed at every call.
defineRewrite<{ logits: tf.Tensor2D }, tf.MultinomialAttrs>(tf.Multinomial, {
  to: ({ logits }, { numSamples, seed, normalized }) => multinomial(logits, numSamples, seed, normalized),
});
