// ResNet-18 learns Fashion-MNIST, by Zalando Research. With --test, it only tests the last checkpoint.
import { parseArgs } from 'node:util';
import { Accuracy, DataLoader, LightningModule, ModelCheckpoint, optim, seedEverything, TensorDataset } from 'fulgur';
import { nn, Trainer, type tf } from 'fulgur';
import { AutoModelForImageClassification, type ImageClassifier } from 'fulgur/models';
import { readIdx } from '../fashion-mnist/idx.js';

const { values: flags } = parseArgs({
  options: {
    data: { type: 'string', default: '/usr/share/datasets/fashion-mnist' },
    model: { type: 'string', default: 'timm/resnet18.a1_in1k' },
    out: { type: 'string', default: 'lightning_logs/resnet-fashion' },
    test: { type: 'boolean', default: false },
  },
});

type Batch = [images: tf.Tensor, labels: tf.Tensor];

class Clothes extends LightningModule<Batch> {
  declare model: ImageClassifier;
  accuracy = new Accuracy();

  override async configureModel() {
    this.model ??= (await AutoModelForImageClassification.fromPretrained(flags.model, { numLabels: 10 })).train();
  }

  /** The model knows 224 pixels a side. 64 is twelve times cheaper, and enough here. */
  forward([images, labels]: Batch) {
    const { rescaleFactor, mean, std } = this.model.preprocessing!;
    const grey = nn.functional.interpolate(images.expandDims(3), { size: 64, mode: 'bilinear' });
    return this.model.forward({ pixelValues: grey.mul(rescaleFactor).sub(mean).div(std), labels });
  }

  override trainingStep(batch: Batch) {
    const { loss } = this.forward(batch);
    this.log('train_loss', loss, { progBar: true });
    return loss;
  }

  override testStep(batch: Batch) {
    this.accuracy.update(this.forward(batch).logits, batch[1]);
    this.log('test_accuracy', this.accuracy);
  }

  override configureOptimizers() {
    const optimizer = new optim.AdamW(this.parameters(), { lr: 2e-3 });
    const span = { numWarmupSteps: 50, numTrainingSteps: this.trainer.estimatedSteppingBatches };
    return {
      optimizer,
      lrScheduler: { scheduler: optim.getCosineScheduleWithWarmup(optimizer, span), interval: 'step' },
    };
  }
}

function loader(part: 'train' | 't10k') {
  const read = (kind: string) => readIdx(`${flags.data}/${part}-${kind}-ubyte`);
  const dataset = new TensorDataset(read('images-idx3'), read('labels-idx1'));
  return new DataLoader(dataset, { batchSize: 64, shuffle: part === 'train' });
}

seedEverything(0);
const clothes = flags.test ? await Clothes.loadFromCheckpoint(`${flags.out}/last.ckpt`) : new Clothes();
const saver = new ModelCheckpoint({ dirpath: flags.out, saveLast: true, saveTopK: 0, everyNTrainSteps: 200 });
const trainer = new Trainer({ maxEpochs: 1, callbacks: [saver] });
if (!flags.test) {
  await trainer.fit(clothes, { trainDataloaders: loader('train'), ckptPath: 'last' });
  await clothes.model.savePretrained(`${flags.out}/model`);
}
await trainer.test(clothes, { dataloaders: loader('t10k') });
