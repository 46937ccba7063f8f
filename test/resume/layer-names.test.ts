import { expect } from 'chai';
import { Fabric, LightningModule, Module, optim, tf } from 'fulgur';
import { useTemporaryFolder } from '../support/temporary-folder.js';
import { quietTrainer, rejection, weightsOf } from '../support/toy.js';

class Heads extends LightningModule {
  constructor({ names }) {
    super();
    const inputs = tf.input({ shape: [2] });
    this.net = tf.model({
      inputs,
      outputs: names.map((name) => tf.layers.dense({ name, units: 1, useBias: false }).apply(inputs)),
    });
  }

  trainingStep = (x) => tf.addN(this.net.apply(x)).sum();
  validationStep() {}
  configureOptimizers = () => new optim.SGD(this.parameters());
}

describe('layers that the user named', () => {
  const at = useTemporaryFolder();
  const swapped = { names: ['price', 'age'] };
  let saved, data, ckptPath;

  beforeEach(async () => {
    [saved, data, ckptPath] = [new Heads({ names: ['age', 'price'] }), [tf.ones([1, 2])], at('a.ckpt')];
    const trainer = quietTrainer();
    await trainer.fit(saved, { trainDataloaders: data });
    await trainer.saveCheckpoint(ckptPath);
  });

  for (const [way, load] of Object.entries({
    loadFromCheckpoint: () => Heads.loadFromCheckpoint(ckptPath, { ...swapped, strict: false }),
    fit: (model) => quietTrainer().fit(model, { trainDataloaders: data, ckptPath }),
    validate: (model) => quietTrainer().validate(model, { dataloaders: data, ckptPath }),
    loadStateDict: (model) => Promise.resolve().then(() => model.loadStateDict({ ...saved.stateDict() })),
    async Fabric(model) {
      await new Fabric().save(ckptPath, { model: saved });
      await new Fabric().load(ckptPath, { model });
    },
  })) {
    it(`do not swap weights through ${way}`, async () => {
      const model = new Heads(swapped);
      const before = weightsOf(model);
      const { code, message } = await rejection(load(model));
      expect(code).to.equal('STATE_DICT_MISMATCH');
      expect(message).to.include("Moved: 'age' (was net.1, is net.2), 'price' (was net.2, is net.1)");
      expect(weightsOf(model)).to.eql(before);
    });
  }

  it('do not swap weights in an array, before they are built', () => {
    const build = (names, options = {}) =>
      Object.assign(new Module(), { heads: names.map((name) => tf.layers.dense({ name, units: 1, ...options })) });
    const dict = build(['a', 'b'], { inputShape: [1] }).stateDict();
    expect(() => build(['b', 'a']).loadStateDict(dict)).to.throw(/Moved: 'a'/);
  });

  it('may be renamed, or lose their names', async () => {
    for (const names of [
      ['age', 'cost'],
      [undefined, undefined],
    ])
      expect(weightsOf(await Heads.loadFromCheckpoint(ckptPath, { names }))).to.eql(weightsOf(saved));
  });

  it('take tensors that were moved to their new keys', async () => {
    const model = new Heads(swapped);
    model.onLoadCheckpoint = ({ stateDict: dict }) =>
      void ([dict['net.1.kernel'], dict['net.2.kernel']] = [dict['net.2.kernel'], dict['net.1.kernel']]);
    await quietTrainer().validate(model, { dataloaders: data, ckptPath, verbose: false });
    expect(weightsOf(model).slice(2)).to.eql(weightsOf(saved).slice(0, 2));
  });
});
