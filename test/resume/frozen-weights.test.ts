import { join } from 'node:path';
import { expect } from 'chai';
import {
  DataLoader,
  EMAWeightAveraging,
  FileCheckpointIO,
  LightningModule,
  loadSafetensors,
  ModelCheckpoint,
  mseLoss,
  nn,
  optim,
  randomSplit,
  saveSafetensors,
  seedEverything,
  tf,
} from 'fulgur';
import { quietTrainer, rejection, toyDataset, useScratchFolder, weightsOf } from '../support/toy.js';
import { warningsOf } from './warnings.js';

class Tuned extends LightningModule {
  saveFrozenWeights = false;

  constructor(options) {
    super();
    this.saveHyperparameters(options);
  }

  async configureModel() {
    if (this.base) return;
    this.base = new nn.Linear(2, 3);
    this.base.loadStateDict(await loadSafetensors(this.hparams.path));
    this.random = new nn.Linear(3, 3);
    this.head = new nn.Sequential(new nn.Dropout(0.2), new nn.Linear(3, 1));
    for (const parameter of [...this.base.parameters(), ...this.random.parameters()]) parameter.trainable = false;
  }

  trainingStep([x, y]) {
    return mseLoss(this.head.forward(this.random.forward(this.base.forward(x))), y);
  }

  validationStep() {}

  trainDataloader() {
    return new DataLoader(randomSplit(toyDataset(), [12, 4])[0], { batchSize: 4 });
  }

  configureOptimizers() {
    return new optim.AdamW(this.parameters(), { lr: 0.05 });
  }
}

describe('A module with saveFrozenWeights = false', () => {
  const scratch = useScratchFolder();
  const at = (name) => join(scratch.path, name);
  const writeBase = (seed) =>
    saveSafetensors({ weight: tf.randomNormal([3, 2], 0, 1, 'float32', seed), bias: tf.ones([3]) }, at('base'));
  const build = () => new Tuned({ path: at('base') });
  const read = (name) => new FileCheckpointIO().loadCheckpoint(at(name));
  beforeEach(() => writeBase(1));

  async function fitAndSave(model = build()) {
    const trainer = quietTrainer();
    await trainer.fit(model);
    await trainer.saveCheckpoint(at('a.ckpt'));
    return trainer;
  }

  it('leaves out what came from the file, and gives frozen weights no gradient or optimizer state', async () => {
    const model = build();
    await fitAndSave(model);
    const { stateDict, frozenWeights, optimizerStates } = await read('a.ckpt');
    expect(frozenWeights).to.have.all.keys('base.weight', 'base.bias');
    expect(stateDict).to.have.all.keys('random.weight', 'random.bias', 'head.1.weight', 'head.1.bias');
    expect(Object.keys(optimizerStates[0].state)).to.have.length(2);
    expect(model.base.weight.grad).to.equal(null);
    expect(weightsOf(await Tuned.loadFromCheckpoint(at('a.ckpt')))).to.deep.equal(weightsOf(model));
  });

  it('keeps a frozen weight that has changed since it was loaded', async () => {
    const model = build();
    model.onTrainEnd = () => model.base.bias.assign(tf.zeros([3]));
    await fitAndSave(model);
    expect((await read('a.ckpt')).frozenWeights).to.have.all.keys('base.weight');
  });

  it('refuses another base', async () => {
    await fitAndSave();
    await writeBase(2);
    for (const load of [
      () => Tuned.loadFromCheckpoint(at('a.ckpt')),
      () => quietTrainer().fit(build(), { ckptPath: at('a.ckpt') }),
    ]) {
      const error = await rejection(load());
      expect(error.code).to.equal('FROZEN_WEIGHTS_DIFFER');
      expect(error.message).to.include('Different: base.weight\n');
    }
  });

  for (const averages of [false, true]) {
    it(`resumes exactly${averages ? ' with weight averaging' : ''}, though the first run found the model built`, async () => {
      const run = async (model, ckptPath) => {
        const saver = new ModelCheckpoint({
          dirpath: at(`${!ckptPath}`),
          filename: '{step}',
          everyNTrainSteps: 4,
          saveTopK: -1,
        });
        const callbacks = averages ? [saver, new EMAWeightAveraging({ decay: 0.7 })] : [saver];
        await quietTrainer({ maxEpochs: 3, enableCheckpointing: true, callbacks }).fit(model, { ckptPath });
        return weightsOf(model);
      };
      seedEverything(1);
      const model = build();
      await model.configureModel();
      const expected = await run(model);
      expect((await read('true/step=4.ckpt')).frozenWeights).to.have.all.keys('base.weight', 'base.bias');
      expect(await run(build(), at('true/step=4.ckpt'))).to.deep.equal(expected);
    });
  }

  it('is warned when configureModel replaces trained weights, or training starts in evaluation mode', async () => {
    const model = build();
    const trainer = await fitAndSave(model);
    model.head.eval();
    expect(await warningsOf('MODULES_IN_EVAL_MODE', () => quietTrainer().fit(model))).to.have.length(1);
    const validate = () => trainer.validate(model, { dataloaders: model.trainDataloader(), verbose: false });
    expect(await warningsOf('MODEL_REPLACED', validate)).to.deep.equal([]);
    model.configureModel = () => void (model.head = new nn.Linear(3, 1));
    expect(await warningsOf('MODEL_REPLACED', validate)).to.have.length(1);
  });
});
