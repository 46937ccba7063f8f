// What knows about layouts or batch norm, on layers from `nn`.
import { BackboneFinetuning, EMAWeightAveraging, LightningModule, mseLoss, nn, optim, tf } from 'fulgur';
import { quietTrainer, toyLoader, useScratchFolder } from '../../../test/support/toy.js';
import { expectClose, LIGHTNING } from './models.js';
import { expectExactResume, stateOf } from './resume.js';

class Conv extends LightningModule {
  async configureModel() {
    if (this.backbone) return;
    await Promise.resolve();
    this.backbone = new nn.Sequential(new nn.Conv1d(1, 3, 1, { bias: false }), new nn.Tanh(), new nn.BatchNorm1d(3));
    this.head = new nn.Sequential(new nn.Flatten({ channelsLast: true }), new nn.Linear(6, 1));
    this.parameters().forEach((parameter, index) =>
      tf.tidy(() => parameter.assign(tf.range(0, parameter.size).add(index).cos().div(2).reshape(parameter.shape))),
    );
  }

  trainingStep([x, y]) {
    return mseLoss(this.head.forward(this.backbone.forward(x.expandDims(2))), y);
  }

  validationStep() {}

  configureOptimizers() {
    return new optim.SGD(
      this.parameters().filter(({ trainable }) => trainable),
      { lr: 0.05 },
    );
  }
}

const RUNS = {
  agc: () => ({ gradientClipAlgorithm: 'agc', gradientClipVal: 0.2 }),
  ema: () => ({ callbacks: new EMAWeightAveraging({ decay: 0.7 }) }),
  thawed: () => ({ callbacks: new BackboneFinetuning({ unfreezeBackboneAtEpoch: 1 }) }),
  frozen: () => ({ callbacks: new BackboneFinetuning({ trainBn: false }) }),
};

describe('A model that configureModel builds from nn', () => {
  const scratch = useScratchFolder();

  for (const [name, options] of Object.entries(RUNS)) {
    it(`ends with Lightning's weights: ${name}`, async () => {
      const model = new Conv();
      await quietTrainer({ maxEpochs: 3, ...options() }).fit(model, { trainDataloaders: toyLoader() });
      const state = stateOf(model);
      for (const [key, expected] of Object.entries(LIGHTNING.nn[name])) expectClose(state[key], expected);
    });
  }

  it('resumes exactly, with its batch norm frozen or thawed', async () => {
    const models = await Promise.all(Array.from({ length: 20 }, () => new Conv()).map(built));
    await expectExactResume(scratch.path, () => ({
      model: models.pop(),
      callbacks: [new BackboneFinetuning({ unfreezeBackboneAtEpoch: 1, trainBn: false })],
    }));
  });
});

/** The check for leaks counts the weights, unless they exist before the run. */
const built = (model) => model.configureModel().then(() => model);
