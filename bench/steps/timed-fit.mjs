// Trains one of the models with Fulgur's default settings, less the files and the display.
import { crossEntropy, LightningModule, optim, scaledDotProductAttention, tf, Trainer } from 'fulgur';
import { defineModels, WARM_UP } from './models.mjs';

export const MODELS = defineModels(tf, {
  layerNorm: (inputShape) => tf.sequential({ layers: [tf.layers.layerNormalization({ inputShape })] }),
  causalAttention: (query, key, value) => scaledDotProductAttention(query, key, value, { isCausal: true }),
});

export const BARE = { logger: false, enableCheckpointing: false, enableProgressBar: false, enableModelSummary: false };

export class Timed extends LightningModule {
  #forward;
  steps = 0;

  constructor({ parts, forward }) {
    super();
    this.parts = parts;
    this.#forward = forward;
  }
  trainingStep([x, y]) {
    return crossEntropy(this.#forward(x), y);
  }
  configureOptimizers() {
    return new optim.Adam(this.parameters(), { lr: 1e-3 });
  }
  onTrainBatchStart() {
    if (this.steps++ === WARM_UP) this.started = performance.now();
  }
  onTrainEpochEnd() {
    this.parameters()[0].dataSync(); // Work that is still pending counts.
    this.elapsed = performance.now() - this.started;
  }
}

export async function millisecondsPerStep({ network, steps }, trainDataloaders, options = {}) {
  const model = new Timed(network());
  await new Trainer({ ...BARE, maxSteps: WARM_UP + steps, ...options }).fit(model, { trainDataloaders });
  return model.elapsed / steps;
}
