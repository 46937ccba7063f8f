import { expect } from 'chai';
import { Accuracy, ConfusionMatrix, DataLoader, MeanMetric, TensorDataset, tf } from 'fulgur';
import { countReads } from '../../../test/support/count-reads.js';
import { quietTrainer, rejection, Toy, toyData, toyLoader } from '../../../test/support/toy.js';

function logging(step, log) {
  const model = new Toy();
  model[step] = (batch, ...rest) => (log(model, batch, ...rest), model.loss(batch));
  return model;
}

const validate = (model, dataloaders) => quietTrainer().validate(model, { dataloaders, verbose: false });

describe('log', () => {
  it('weights epoch means by batch size, and reduces in the other ways', async () => {
    const model = logging('validationStep', (self, [x]) => {
      const size = x.shape[0];
      self.logDict({ number: size, tensor: tf.scalar(size, 'int32') });
      self.log('even', size, { batchSize: 1 });
      for (const reduceFx of ['sum', 'min', 'max']) self.log(reduceFx, tf.tensor([size]), { reduceFx });
    });
    const [means] = await validate(model, toyLoader(10));
    expect(means).to.deep.equal({ number: 3.6, tensor: 3.6, even: 10 / 3, sum: 10, min: 2, max: 4 });
  });

  it('keeps whole numbers above 2^24, and totals that do not drift', async () => {
    const model = new Toy();
    const big = 2 ** 26 + 3;
    model.validationStep = (_batch, index) => {
      model.logDict({ number: big, int32: tf.scalar(big, 'int32'), tenth: tf.scalar(0.1) }, { batchSize: 37 });
      model.log('tokens', tf.scalar(2 ** 31 - 1, 'int32'), { reduceFx: 'sum' });
      model.log('most', tf.scalar(big + index, 'int32'), { reduceFx: 'max' });
      const kinds = [2 ** 40 + 1, tf.scalar(big, 'int32'), tf.scalar(0.5), tf.scalar(true)];
      model.log('mixed', kinds[index % 4], { reduceFx: 'sum' });
    };
    const [totals] = await validate(model, Array(2100).fill(tf.zeros([1])));
    expect(totals).to.deep.equal({
      number: big,
      int32: big,
      tenth: Math.fround(0.1),
      tokens: 2100 * (2 ** 31 - 1),
      most: big + 2099,
      mixed: 525 * (2 ** 40 + 1 + big + 1.5),
    });
  });

  it('keeps a lazy step one program while it gathers totals', async () => {
    const model = Object.assign(new Toy(), { mean: new MeanMetric() });
    model.trainingStep = (batch, index) => {
      const loss = model.loss(batch);
      model.mean.update(loss);
      model.logDict({ loss, mean: model.mean, index: tf.scalar(index, 'int32') }, { onStep: false, onEpoch: true });
      return loss;
    };
    const trainer = quietTrainer({ strategy: 'lazy' });
    await trainer.fit(model, { trainDataloaders: Array(1100).fill(toyLoader(4).dataset.tensors) });
    const { loss, mean, index } = trainer.callbackMetrics;
    expect([index, trainer.strategy.stats.graphRuns, trainer.strategy.stats.earlyRuns]).to.eql([549.5, 1100, {}]);
    expect(mean / loss).to.be.closeTo(1, 1e-7);
  });

  it('forks a name that is logged by step and by epoch', async () => {
    const model = logging('trainingStep', (self, _batch, batchIdx) =>
      self.log('n', batchIdx, { onEpoch: true, progBar: true }),
    );
    const trainer = quietTrainer();
    let during;
    trainer.hooks.onTrainBatchEnd.tap('watch', () => (during = trainer.callbackMetrics));
    await trainer.fit(model, { trainDataloaders: toyLoader() });
    expect(during).to.deep.equal({ n: 3, n_step: 3 });
    expect(trainer.callbackMetrics).to.deep.equal({ n: 1.5, n_step: 3, n_epoch: 1.5 });
    expect(trainer.progressBarMetrics).to.deep.equal({ n_step: 3, n_epoch: 1.5 });
  });

  it('keeps several loaders apart, given as a list or a record', async () => {
    const model = logging('validationStep', (self, _batch, _batchIdx, dataloaderIdx) =>
      self.log('which', dataloaderIdx),
    );
    const expected = [{ 'which/dataloader_idx_0': 0 }, { 'which/dataloader_idx_1': 1 }];
    expect(await validate(model, [toyLoader(), toyLoader(4)])).to.deep.equal(expected);
    const batches = [toyLoader().dataset.tensors];
    expect(await validate(model, { a: batches, b: batches })).to.deep.equal(expected);
    model.validationStep = (_batch, _batchIdx, dataloaderIdx) => model.log('which', dataloaderIdx);
    expect(await validate(model, [batches, batches])).to.deep.equal(expected);
    expect(await validate(model, [...batches, ...batches])).to.deep.equal([{ which: 0 }]);
  });

  it('computes a Metric over the epoch and resets it', async () => {
    const model = new Toy();
    Object.assign(model, {
      accuracy: new Accuracy(),
      confusion: new ConfusionMatrix({ task: 'multiclass', numClasses: 2 }),
    });
    model.validationStep = ([logits, labels]) => {
      for (const name of ['accuracy', 'confusion']) {
        model[name].update(logits, labels);
        model.log(name, model[name]);
      }
    };
    const dataset = new TensorDataset(
      tf.tensor([1, 0, 0, 1, 1, 0, 0, 1], [4, 2]),
      tf.tensor([0, 1, 0, 0], [4], 'int32'),
    );
    const [results] = await validate(model, new DataLoader(dataset, { batchSize: 3 }));
    expect(results).to.deep.equal({
      accuracy: 0.75,
      'confusion/0/0': 2,
      'confusion/0/1': 1,
      'confusion/1/0': 0,
      'confusion/1/1': 1,
    });
    expect(model.accuracy.hasUpdates).to.equal(false);
  });

  it('reads nothing from the device until a value is needed', async () => {
    const model = logging('trainingStep', (self, batch) => self.log('loss', self.loss(batch), { onEpoch: true }));
    const trainer = quietTrainer();
    const data = { trainDataloaders: toyLoader() };
    const counter = countReads();
    let readsBeforeEpochEnd;
    trainer.hooks.onTrainBatchEnd.tap('look', () => (readsBeforeEpochEnd = counter.reads));
    await trainer.fit(model, data).finally(counter.stop);
    expect(readsBeforeEpochEnd).to.equal(0);
    expect(counter.reads).to.be.above(0);
  });

  it('forgets what the sanity check logged', async () => {
    const trainer = quietTrainer();
    let atStart;
    trainer.hooks.onTrainStart.tap('look', () => (atStart = trainer.callbackMetrics));
    await trainer.fit(new Toy(), toyData());
    expect(atStart).to.deep.equal({});
    expect(trainer.callbackMetrics).to.have.keys('train_loss', 'val_loss');
  });

  const mistakes = {
    INVALID_LOG_VALUE: ['trainingStep', (self, [x]) => self.log('x', x), /'x'.*shape \[4, 2\]/],
    UNKNOWN_OPTION: ['trainingStep', (self) => self.log('x', 1, { prog_bar: true }), /Did you mean 'progBar'/],
    LOG_CONFLICT: ['trainingStep', (self, _batch, index) => self.log('x', 1, { onEpoch: index > 0 }), /onEpoch/],
  };
  for (const [code, [step, log, message]] of Object.entries(mistakes)) {
    it(`reports ${code}`, async () => {
      const error = await rejection(quietTrainer().fit(logging(step, log), toyData()));
      expect(error.code).to.equal(code);
      expect(error.message).to.match(message);
    });
  }

  it('is refused where Lightning refuses it', async () => {
    const model = new Toy();
    model.onFitStart = () => model.log('x', 1);
    expect((await rejection(quietTrainer().fit(model, toyData()))).message).to.match(/cannot be logged in onFitStart/);
  });
});
