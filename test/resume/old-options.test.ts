// The first release ignored some options of layers, as plain tfjs does, so its weights are those of a model without them.
import { join } from 'node:path';
import { expect } from 'chai';
import { FileCheckpointIO, LightningModule, optim, tf } from 'fulgur';
import { quietTrainer, rejection, useScratchFolder } from '../support/toy.js';
import { warningsOf } from './warnings.js';

class Net extends LightningModule {
  constructor({ type, ...options }) {
    super();
    this.layer = tf.layers[type]({ kernelSize: 2, inputShape: [4, 4, 2], ...options });
  }

  trainingStep(x) {
    return this.layer.apply(x).mean();
  }

  configureOptimizers() {
    return new optim.SGD(this.parameters(), { lr: 0.1 });
  }
}

describe('A checkpoint from when an option of a layer had no effect', () => {
  const scratch = useScratchFolder();

  async function saved(options, { isOld }) {
    const [path, io, trainer] = [join(scratch.path, 'a.ckpt'), new FileCheckpointIO(), quietTrainer()];
    await trainer.fit(new Net(options), { trainDataloaders: [tf.ones([1, 4, 4, 2])] });
    await trainer.saveCheckpoint(path);
    const { kernels: _, ...older } = await io.loadCheckpoint(path);
    if (isOld) await io.saveCheckpoint(older, path);
    return path;
  }

  it('names the option where a shape no longer fits, and opens without it', async () => {
    const options = { type: 'conv2d', filters: 2 };
    const path = await saved(options, { isOld: true });
    const error = await rejection(Net.loadFromCheckpoint(path, { ...options, groups: 2 }));
    expect(error.message).to.match(/ignored these: groups of layer\. Remove those options/);
    expect((await Net.loadFromCheckpoint(path, options)).parameters()).to.have.length(2);
  });

  it('warns where the shapes fit, unless the checkpoint is new', async () => {
    const overrides = { type: 'depthwiseConv2d', dilationRate: 2 };
    const warnings = async (isOld) => {
      const path = await saved(overrides, { isOld });
      return warningsOf('LAYER_OPTION_WAS_IGNORED', () => Net.loadFromCheckpoint(path, overrides));
    };
    expect(await warnings(false)).to.deep.equal([]);
    expect((await warnings(true)).join()).to.include('dilationRate of layer');
  });
});
