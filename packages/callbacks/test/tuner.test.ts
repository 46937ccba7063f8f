import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  BackboneFinetuning,
  getRandomState,
  LambdaCallback,
  MeanMetric,
  optim,
  Precision,
  seedEverything,
  tf,
  Tuner,
} from 'fulgur';
import {
  quietTrainer,
  rejection,
  Toy,
  toyData,
  toyLoader,
  useScratchFolder,
  weightsOf,
} from '../../../test/support/toy.js';
import { expectClose, LIGHTNING, Net, RowLogger } from './models.js';
import { stateOf, tensorsLeftBy } from './resume.js';

class Plain extends Toy {
  lr = 0.1;

  configureOptimizers() {
    return new optim.SGD(this.parameters(), { lr: this.lr });
  }
}

const find = (model, options = {}, trainer = quietTrainer()) =>
  new Tuner(trainer).lrFind(model, { trainDataloaders: toyLoader(), numTraining: 40, minLr: 1e-4, ...options });

describe('Tuner.lrFind', () => {
  const scratch = useScratchFolder();

  it("gives Lightning's curve and early stop, and on a linear axis its suggestion", async () => {
    const sweeps = { exponential: { maxLr: 1e8 }, linear: { maxLr: 0.2, earlyStopThreshold: null } };
    for (const [mode, options] of Object.entries(sweeps)) {
      const finder = await find(new Plain(), { mode, ...options });
      expectClose(finder.results.lr, LIGHTNING[mode].lr);
      expectClose(finder.results.loss, LIGHTNING[mode].loss);
      if (mode === 'linear') expectClose([finder.suggestion()], [LIGHTNING.linear.suggestion]);
      expect(finder.suggestion({ skipBegin: 39 })).to.equal(undefined);
    }
  });

  it('suggests a rate that learns, although batches differ more than the smallest rates change the loss', async () => {
    seedEverything(1);
    const trainDataloaders = toyLoader(64, { shuffle: true, batchSize: 16 });
    const finder = await find(new Plain(), { trainDataloaders, minLr: 1e-8, maxLr: 100, numTraining: 100 });
    expect(finder.suggestion()).to.be.within(0.01, 1);
  });

  it('leaves the next fit with the bits, logs and hook calls that it would have had', async () => {
    class Counting extends Precision {
      steps = 0;
      stateDict = () => ({ steps: this.steps });
      loadStateDict = (state) => Object.assign(this, state);
      onAfterBackward = () => void this.steps++;
    }
    const run = async (tune) => {
      seedEverything(5);
      const [model, logger, precision, calls] = [new Net(), new RowLogger(), new Counting(), []];
      // A layer that nothing has built yet draws its weights during the first run.
      model.unbuilt = tf.layers.dense({ units: 1, inputShape: [1] });
      const spy = () => new LambdaCallback({ onTrainStart: () => void calls.push('start') });
      model.configureCallbacks = spy;
      const callbacks = [new BackboneFinetuning({ unfreezeBackboneAtEpoch: 1 })];
      const trainer = quietTrainer({ maxEpochs: 2, accumulateGradBatches: 2, logger, precision, callbacks });
      const data = { ...toyData(), trainDataloaders: toyLoader(16, { shuffle: true }) };
      if (tune) {
        const finder = await new Tuner(trainer).lrFind(model, { ...data, numTraining: 5, updateAttr: false });
        expect(finder.results.lr).to.have.length(5);
        expect([trainer.state.status, trainer.globalStep, model.globalStep]).to.deep.equal(['initializing', 0, 0]);
      }
      await trainer.fit(model, data);
      return [stateOf(model), logger.rows, calls, precision.steps];
    };
    expect(await run(true)).to.deep.equal(await run(false));
  });

  it('puts back weights, gradients, modes, freezing, metrics and the random state, also after a failure, and leaks nothing', async () => {
    const model = Object.assign(new Net(), { mean: new MeanMetric() });
    model.head.eval();
    const [kernel] = model.parameters();
    tf.tidy(() => void (kernel.grad = tf.onesLike(kernel)));
    const snapshot = () => [
      stateOf(model),
      getRandomState(),
      model.parameters().map(({ grad, trainable }) => [grad?.arraySync(), trainable]),
      [model.training, model.head.training, model.mean.hasUpdates],
    ];
    const [before, trainDataloaders] = [snapshot(), toyLoader()];
    model.onTrainBatchEnd = ({ loss }, _batch, batchIdx) => {
      model.train().mean.update(loss);
      if (batchIdx === 2) throw new Error('broken');
    };
    const tuner = new Tuner(quietTrainer({ callbacks: new BackboneFinetuning() }));
    const left = await tensorsLeftBy(async () => {
      expect((await rejection(tuner.lrFind(model, { trainDataloaders, minLr: 0.1 }))).message).to.include('broken');
      expect(snapshot()).to.deep.equal(before);
    });
    expect(left).to.equal(0);
  });

  it("sets the module's rate and hyperparameter, and knows before the sweep if there is none", async () => {
    const model = new Plain();
    model.saveHyperparameters({ lr: 0.1 });
    const suggestion = (await find(model)).suggestion();
    expect([model.lr, model.hparams.lr]).to.deep.equal([suggestion, suggestion]);
    expect(weightsOf(model)).to.deep.equal(weightsOf(new Plain()));
    expect((await rejection(find(new Toy()))).message).to.include("'lr' or 'learningRate'");
  });

  it('steps no scheduler, and does not take a negative loss for divergence', async () => {
    const model = new Plain();
    model.trainingStep = (batch) => model.loss(batch).sub(100);
    model.configureOptimizers = () => {
      const optimizer = new optim.SGD(model.parameters());
      return { optimizer, lrScheduler: new optim.ReduceLROnPlateau(optimizer), monitor: 'val_loss' };
    };
    expect((await find(model, { numTraining: 10 })).results.lr).to.have.length(10);
  });

  it('writes the curve, with the suggestion on it', async () => {
    const finder = await find(new Plain(), { maxLr: 100 });
    const path = join(scratch.path, 'plots', 'lr.svg');
    await finder.plot(path);
    const svg = readFileSync(path, 'utf8');
    const points = /points="(.*?)"/.exec(svg)[1].split(' ');
    const [, x, y] = /cx="(.*?)" cy="(.*?)"/.exec(svg);
    expect(points).to.have.length(finder.results.lr.length);
    expect(points.indexOf(`${x},${y}`)).to.equal(finder.results.lr.indexOf(finder.suggestion()));
    // The blow-up at the end leaves the picture, so that the rest fills much of its height.
    const heights = points.slice(0, -3).map((point) => Number(point.split(',')[1]));
    expect(Math.max(...heights) - Math.min(...heights)).to.be.above(100);
    expect(finder.toSVG({ suggest: false })).not.to.include('<circle');
  });

  it('is skipped under fastDevRun, and refuses a range that is empty', async () => {
    const finder = await find(new Plain(), {}, quietTrainer({ fastDevRun: true }));
    expect(finder.results).to.deep.equal({ lr: [], loss: [] });
    expect(finder.toSVG()).not.to.include('NaN');
    expect((await rejection(find(new Plain(), { maxLr: 1e-5 }))).message).to.include('maxLr must be above minLr');
  });
});
