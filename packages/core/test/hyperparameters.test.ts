import { join } from 'node:path';
import { expect } from 'chai';
import { FileCheckpointIO, LightningDataModule, mseLoss, tf } from 'fulgur';
import { quietTrainer, Toy, toyLoader, useScratchFolder } from '../../../test/support/toy.js';

describe('saveHyperparameters', () => {
  const scratch = useScratchFolder();

  it('keeps every option in hparams, and saves those that are plain data', async () => {
    const loop = {};
    loop.self = loop;
    const plain = { lr: 0.1, sizes: [1, 2] };
    const others = { mseLoss, schedule: { shape: Math.sqrt }, loop, view: new DataView(new ArrayBuffer(1)) };
    const [model, datamodule] = [new Toy(), new LightningDataModule()];
    datamodule.trainDataloader = () => toyLoader();
    for (const owner of [model, datamodule]) {
      owner.saveHyperparameters({ ...plain, ...others, secret: 1 }, { ignore: 'secret' });
      expect(owner.hparams).to.eql({ ...plain, ...others });
      expect(owner.hparams.schedule).to.equal(others.schedule);
      expect(owner.hparams.sizes).not.to.equal(plain.sizes);
    }
    const [trainer, path] = [quietTrainer(), join(scratch.path, 'saved.ckpt')];
    await trainer.fit(model, { datamodule });
    await trainer.saveCheckpoint(path, { weightsOnly: true });
    const { hyperParameters, datamoduleHyperParameters, stateDict } = await new FileCheckpointIO().loadCheckpoint(path);
    tf.dispose(stateDict);
    expect([hyperParameters, datamoduleHyperParameters, model.loggedHparams]).to.eql([plain, plain, plain]);
  });

  it('changes no key of the weights when an option is a module', () => {
    const [model, backbone, teacher] = [new Toy(), new Toy(), new Toy()];
    model.saveHyperparameters({ backbone, teacher });
    model.backbone = backbone;
    model.hparams = { ...model.hparams, lr: 1 };
    expect(model.hparams.teacher).to.equal(teacher);
    expect(model.namedParameters().map(([name]) => name)).to.eql([
      'weight',
      'bias',
      'backbone.weight',
      'backbone.bias',
    ]);
  });
});
