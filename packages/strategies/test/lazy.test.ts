import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { Callback, LazyStrategy, Module, scaledDotProductAttention, tf } from 'fulgur';
import { batches, Classifier, labels, quietTrainer, stack, weightsOf } from './support.js';

const { batchNormalization, conv2d, dense, dropout, embedding, flatten, layerNormalization, maxPooling2d } = tf.layers;
const [LENGTH, WIDTH, WORDS] = [64, 32, 48];

class Transformer extends Module {
  tokens = stack(embedding({ inputDim: WORDS, outputDim: WIDTH, inputShape: [LENGTH] }), layerNormalization());
  qkv = stack(dense({ units: 3 * WIDTH, inputShape: [LENGTH, WIDTH] }));
  head = stack(
    dense({ units: 64, activation: 'gelu', inputShape: [LENGTH, WIDTH] }),
    dropout({ rate: 0.1 }),
    dense({ units: WORDS }),
  );

  forward(words) {
    const x = this.tokens.forward(words);
    const [q, k, v] = tf.unstack(
      this.qkv
        .forward(x)
        .reshape([-1, LENGTH, 3, 2, WIDTH / 2])
        .transpose([2, 0, 3, 1, 4]),
    );
    const attended = scaledDotProductAttention(q, k, v, { isCausal: true }).transpose([0, 2, 1, 3]);
    return this.head.forward(x.add(attended.reshape(x.shape))).reshape([-1, WORDS]);
  }
}

const MODELS = {
  perceptron: [
    () =>
      stack(dense({ units: 200, activation: 'relu', inputShape: [200] }), dropout({ rate: 0.3 }), dense({ units: 3 })),
    () => [tf.randomNormal([8, 200]), labels([8], 3)],
  ],
  'convolutional net': [
    () =>
      stack(
        conv2d({ filters: 8, kernelSize: 3, activation: 'relu', inputShape: [10, 10, 2] }),
        maxPooling2d({ poolSize: 2 }),
        batchNormalization(),
        flatten(),
        dense({ units: 3 }),
      ),
    () => [tf.randomNormal([4, 10, 10, 2]), labels([4], 3)],
  ],
  transformer: [() => new Transformer(), () => [labels([6, LENGTH], WORDS), labels([6 * LENGTH], WORDS)]],
};

/** Fits under both strategies, expects the same bits, and gives the lazy one's counts. */
async function fitBothWays(makeModel, data, makeOptions = () => ({})) {
  const outcomes = [];
  let trainer;
  for (const strategy of ['single_device', 'lazy']) {
    const model = makeModel();
    trainer = quietTrainer({ strategy, ...makeOptions() });
    await trainer.fit(model, { trainDataloaders: data, valDataloaders: data.slice(0, 4) });
    outcomes.push([weightsOf(model), { ...trainer.callbackMetrics }]);
  }
  expect(outcomes[1]).to.deep.equal(outcomes[0]);
  expect(trainer.strategy.stats.graphsRejected).to.equal(0);
  return trainer.strategy.stats;
}

(tf.getBackend() === 'tensorflow' ? describe : describe.skip)('LazyStrategy', () => {
  beforeEach(() => tf.engine().startScope());
  afterEach(() => tf.engine().endScope());

  it("is what 'auto' picks on the native CPU backend, and not on the JavaScript one", async () => {
    expect(quietTrainer({}).strategy).to.be.instanceOf(LazyStrategy);
    await tf.setBackend('cpu');
    try {
      expect(quietTrainer({}).strategy.name).to.equal('single_device');
      expect(() => quietTrainer({ strategy: 'lazy' })).to.throw('native runtime');
    } finally {
      await tf.setBackend('tensorflow');
    }
  });

  for (const [title, [makeNet, makeBatch]] of Object.entries(MODELS)) {
    it(`trains a ${title} to eager's bits, each later step as one cached graph`, async () => {
      const history = [];
      class Watcher extends Callback {
        onTrainBatchEnd({ strategy }) {
          if (strategy.stats) history.push(structuredClone(strategy.stats));
        }
      }
      await fitBothWays(
        () => new Classifier(makeNet),
        batches(8, makeBatch),
        () => ({ gradientClipVal: 1, callbacks: [new Watcher()] }),
      );
      const warm = history[3];
      expect(history[7]).to.deep.equal({ ...warm, graphRuns: warm.graphRuns + 4, cacheHits: warm.cacheHits + 4 });
    });
  }

  it('follows control flow, accumulation and a short last batch', async () => {
    class Moody extends Classifier {
      trainingStep(batch, batchIdx) {
        const loss = super.trainingStep(batch);
        return batchIdx % 3 === 0 ? loss.square() : loss;
      }
    }
    const data = [...batches(12), [tf.randomNormal([2, 4]), labels([2], 3)]];
    const stats = await fitBothWays(
      () => new Moody(),
      data,
      () => ({ maxEpochs: 3, accumulateGradBatches: 2 }),
    );
    expect(stats.cacheHits).to.be.above(20);
  });

  it('lets a callback read and rewrite gradients, and reports the early runs', async () => {
    class Normalizer extends Callback {
      onAfterBackward(_trainer, module) {
        const [weight] = module.parameters();
        weight.grad = weight.grad.div(weight.grad.norm().dataSync()[0]);
      }
    }
    const stats = await fitBothWays(
      () => new Classifier(),
      batches(8),
      () => ({ callbacks: [new Normalizer()] }),
    );
    expect(stats.earlyRuns['a value was read']).to.be.within(7, 8);
    expect(stats.cacheHits).to.be.above(8);
  });

  it('prints its counts with the profile', async () => {
    const [lines, { log }] = [[], console];
    console.log = (line) => lines.push(line);
    try {
      await quietTrainer({ profiler: 'simple' }).fit(new Classifier(), { trainDataloaders: batches(6) });
    } finally {
      console.log = log;
    }
    expect(lines.join()).to.match(/Lazy graphs: [12] planned, [45] cache hits, 0 steps op by op/);
  });

  it('resumes a transformer exactly, though its cache is then empty', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'fulgur-lazy-'));
    const ckptPath = join(folder, 'run.ckpt');
    class Saver extends Callback {
      async onTrainBatchEnd(trainer, _module, _outputs, _batch, batchIdx) {
        if (batchIdx === 4) await trainer.saveCheckpoint(ckptPath);
      }
    }
    try {
      const [makeNet, makeBatch] = MODELS.transformer;
      const trainDataloaders = batches(9, makeBatch);
      const whole = new Classifier(makeNet);
      const trainer = quietTrainer({ callbacks: [new Saver()] });
      await trainer.fit(whole, { trainDataloaders });
      const resumed = new Classifier(makeNet);
      await quietTrainer({}).fit(resumed, { trainDataloaders, ckptPath });
      expect(trainer.strategy.stats.cacheHits).to.be.above(4);
      expect(weightsOf(resumed)).to.deep.equal(weightsOf(whole));
    } finally {
      rmSync(folder, { recursive: true });
    }
  });

  it('leaves the weights and the optimizer as eager does after a bad label, and leaks nothing', async () => {
    const data = [...batches(6), [tf.ones([5, 4]), tf.fill([5], 7, 'int32')]];
    const outcomes = [];
    for (const strategy of ['single_device', 'lazy']) {
      const [model, trainer] = [new Classifier(), quietTrainer({ strategy })];
      // Small tensors get a native handle at their first use.
      tf.backend().getInputTensorIds([...data.flat(), ...model.parameters()]);
      const before = [tf.memory().numTensors, tf.backend().binding.getNumOfTensors()];
      const error = await trainer.fit(model, { trainDataloaders: data }).catch((thrown) => thrown);
      expect(error.code).to.equal('INVALID_LABEL');
      expect([tf.memory().numTensors, tf.backend().binding.getNumOfTensors()]).to.deep.equal(before);
      const state = Object.values(trainer.optimizers[0].stateDict().state);
      outcomes.push([
        trainer.globalStep,
        weightsOf(model),
        state.map(({ step, expAvg }) => [step, expAvg.arraySync()]),
      ]);
    }
    expect(outcomes[1]).to.deep.equal(outcomes[0]);
  });

  it('runs each prediction as a graph', async () => {
    const model = new Classifier(() =>
      stack(tf.layers.dense({ units: 5, inputShape: [4] }), tf.layers.dense({ units: 3 })),
    );
    const [trainer, dataloaders] = [quietTrainer({}), batches(6)];
    const predictions = await trainer.predict(model, { dataloaders });
    expect(predictions.map((each) => each.arraySync())).to.deep.equal(
      dataloaders.map((batch) => model.predictStep(batch).arraySync()),
    );
    expect(trainer.strategy.stats.cacheHits).to.be.above(0);
    tf.dispose(predictions);
  });
});
