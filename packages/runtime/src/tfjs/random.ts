// Makes every source of randomness in tfjs draw from the current stream, and keep no state of its own.

import * as tf from '@tensorflow/tfjs';
import { layerClass, type Layer } from './layers/internals.js';
import { tfjsCore } from '../engine/stock-ops.js';
import { dropout } from '../ops/dropout.js';
import { multinomial } from '../ops/multinomial.js';
import * as distributions from '../ops/random.js';
import { currentStream, isStreamScoped, RandomStream } from '../base/random-stream.js';
import { patch, replaceMembers } from './patch.js';

const nextSeed = (): string => String(currentStream().nextFloat());

/** tfjs seeds an unseeded shuffle from the clock. */
function seedDatasetShuffling(): void {
  patch(
    tf.data.Dataset.prototype as tf.data.Dataset<tf.TensorContainer>,
    'shuffle',
    (stock) =>
      function (this: tf.data.Dataset<tf.TensorContainer>, bufferSize, seed, reshuffleEachIteration = true) {
        const shuffled = stock.call(this, bufferSize, seed, reshuffleEachIteration);
        if (seed && reshuffleEachIteration) {
          // tfjs counts the passes itself, which a resumed run cannot restore. Outside a run the seed alone decides.
          const counted = shuffled.iterator.bind(shuffled);
          shuffled.iterator = () =>
            isStreamScoped() ? stock.call(this, bufferSize, `${seed} ${nextSeed()}`).iterator() : counted();
          return shuffled;
        }
        const fixedSeed = reshuffleEachIteration ? undefined : seed || nextSeed();
        shuffled.iterator = () => stock.call(this, bufferSize, fixedSeed ?? nextSeed()).iterator();
        return shuffled;
      },
  );
}

/** tfjs gives a seeded dropout layer the same mask at every call. Here its seed is mixed with the stream's next. */
function varySeededDropout(): void {
  type Dropout = Layer & { seed?: number | null };
  patch(
    layerClass<Dropout>('Dropout').prototype,
    'call',
    (stock) =>
      function (this: Dropout, inputs, kwargs) {
        const { seed } = this;
        if (seed === undefined || seed === null || !kwargs.training) return stock.call(this, inputs, kwargs);
        this.seed = new RandomStream(String(seed), nextSeed()).nextFloat();
        try {
          return stock.call(this, inputs, kwargs);
        } finally {
          this.seed = seed;
        }
      },
  );
}

export function patchRandom(): void {
  // tfjs-layers looks its ops up here at each call.
  replaceMembers(tfjsCore, { ...distributions, dropout, multinomial });
  seedDatasetShuffling();
  varySeededDropout();
}
