// Trains one of the models with Fulgur's default settings, less the files and the display.
import { crossEntropy, LightningModule, optim, scaledDotProductAttention, tf, Trainer } from 'fulgur';
import { defineModels, WARM_UP } from './models.mjs';

export const MODELS = defineModels(tf, {
  layerNorm: (inputShape) => tf.sequential({ layers: [tf.layers.layerNormalization({ inputShape })] }),
  causalAttention: (query, key, value) => scaledDotProductAttention(query, key, value, { isCausal: true }),
});

export const BARE = { logger: false, enableCheckpointing: false, enableProgressBar: false, enableModelSummary: false };

const adam = (parameters) => new optim.Adam(parameters, { lr: 1e-3 });

export class Timed extends LightningModule {
  #forward;
  #optimizer;
  #warmUp;
  steps = 0;

  constructor({ parts, forward }, warmUp = WARM_UP, optimizer = adam) {
    super();
    this.parts = parts;
    this.#forward = forward;
    this.#optimizer = optimizer;
    this.#warmUp = warmUp;
  }
  trainingStep([x, y]) {
    return crossEntropy(this.#forward(x), y);
  }
  configureOptimizers() {
    return this.#optimizer(this.parameters());
  }
  onTrainBatchStart() {
    this.firstStarted ??= performance.now();
    if (this.steps++ === this.#warmUp) this.started = performance.now();
  }
  onTrainEpochEnd() {
    // Work that is still pending counts. The first parameter may be a table, whose copy would count too.
    this.parameters().at(-1).dataSync();
    this.elapsed = performance.now() - this.started;
    this.warmUpElapsed = this.started - this.firstStarted;
  }
}

export async function timedFit({ network, steps, warmUp = WARM_UP, optimizer }, trainDataloaders, options = {}) {
  const module = new Timed(network(), warmUp, optimizer);
  await new Trainer({ ...BARE, maxSteps: warmUp + steps, ...options }).fit(module, { trainDataloaders });
  return module;
}

export async function millisecondsPerStep(model, trainDataloaders, options) {
  return (await timedFit(model, trainDataloaders, options)).elapsed / model.steps;
}
