import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { LightningModule, loadSafetensors, ModelCheckpoint, nn, optim, seedEverything, tf } from 'fulgur';
import * as models from 'fulgur/models';
import { getPeftModel, PeftModel } from 'fulgur/models';
import { expectValues } from '../../../test/support/expect-values.js';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { quietTrainer, rejection, weightsOf as numbersIn } from '../../../test/support/toy.js';
import { warningsOf } from '../../core/test/support.js';
import { decode } from '../../nn/test/layers/replay.js';
import {
  expectGradients,
  expectOutputs,
  forbidLeaks,
  loadRecorded,
  RECORDED,
  recordedAs,
  writeModel,
} from './support.js';

const adapterOf = (title) => RECORDED.adapters.find((each) => each.title === title);
const trainedIn = (model) => model.namedParameters().flatMap(([name, { trainable }]) => (trainable ? [name] : []));

function optionsFor({ config, title }) {
  const targets = {
    roberta: 'all-linear',
    vit: /.*(q_proj|fc2)/,
    bert: undefined,
    llama: undefined,
  };
  return {
    r: config.r,
    loraAlpha: config.lora_alpha,
    bias: config.bias,
    useRslora: config.use_rslora,
    targetModules: title in targets ? targets[title] : config.target_modules,
    modulesToSave: title === 'llama' ? ['lm_head'] : [],
  };
}

describe('LoRA', () => {
  const at = useTemporaryFolder();
  const writeAdapter = (adapter) => writeModel(at('adapter'), adapter, { prefix: 'adapter_' });
  forbidLeaks();

  for (const recorded of RECORDED.adapters) {
    const { title, adapter } = recorded;

    it(`gives PEFT's outputs and gradients, also saved again or merged: ${title}`, async () => {
      const load = async (folder, options) =>
        PeftModel.fromPretrained(await loadRecorded(at('base'), recorded), folder, options);
      const model = (await load(await writeAdapter(adapter), { isTrainable: true })).eval();
      expectOutputs(model, recorded);
      expectGradients(model, recorded);

      await model.savePretrained(at('saved'));
      const again = await load(at('saved'));
      expect([again.training, trainedIn(again)]).to.deep.equal([false, []]);
      expectOutputs(again, recorded);

      expect((await rejection(again.model.savePretrained(at('merged')))).message).to.include('mergeAndUnload');
      await again.mergeAndUnload().savePretrained(at('merged'));
      const merged = await models[recorded.auto].fromPretrained(at('merged'));
      expectOutputs(merged, recorded);
      for (const each of [model, again, merged]) each.dispose();
    });

    it(`starts as its base, and saves the keys that PEFT does: ${title}`, async () => {
      const base = await loadRecorded(at('base'), recorded);
      const logits = (model) => tf.tidy(() => model.forward(decode(recorded.inputs)).logits.dataSync());
      const before = logits(base);
      const model = getPeftModel(base, optionsFor({ ...adapter, title }));
      expect(logits(model)).to.deep.equal(before);
      await model.savePretrained(at('saved'));
      const saved = await loadSafetensors(at('saved', 'adapter_model.safetensors'));
      expect(Object.entries(saved).map(([name, { shape }]) => [name, shape])).to.have.deep.members(adapter.weights);
      const { r, lora_alpha, bias, use_rslora, task_type, peft_type } = adapter.config;
      expect(JSON.parse(readFileSync(at('saved', 'adapter_config.json'), 'utf8'))).to.include({
        r,
        lora_alpha,
        bias,
        use_rslora,
        task_type,
        peft_type,
      });
      tf.dispose(saved);
      model.dispose();
    });
  }

  it('adapts any module, and a shared layer everywhere', () => {
    const shared = new nn.Linear(3, 3);
    const model = getPeftModel(new nn.Sequential(shared, new nn.Tanh(), shared), { targetModules: ['0'], r: 1 });
    expect(trainedIn(model)).to.deep.equal(['A', 'B'].map((factor) => `base_model.model.0.lora_${factor}.weight`));
    tf.tidy(() => {
      model.model[0].lora_B.weight.assign(tf.ones([3, 1]));
      const x = tf.randomNormal([2, 3]);
      const expected = model.forward(x).dataSync();
      expectValues(model.mergeAndUnload().forward(x), expected);
    });
    model.dispose();
  });

  it('warns of trained state that an adapter leaves out', async () => {
    const net = new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2), new nn.LayerNorm(2));
    const model = getPeftModel(net, { targetModules: ['0'] });
    expect(await warningsOf(() => model.savePretrained(at()))).to.deep.equal([]);
    net[2].unfreeze();
    tf.tidy(() => void model.forward(tf.ones([3, 2])));
    expect((await warningsOf(() => model.savePretrained(at()))).join()).to.match(/^ADAPTER_INCOMPLETE .* in 2, 1\./);
    model.dispose();
  });

  it('refuses what does not fit, and leaves the model as it was', async () => {
    const { adapter, ...recorded } = adapterOf('bert');
    const base = await loadRecorded(at('base'), recorded, { numLabels: 4 });
    const names = trainedIn(base);
    expect(() => getPeftModel(base, { targetModules: ['query', 'vlaue'] })).to.throw(
      /matches 'vlaue'.*query, key, value/,
    );
    expect(() => getPeftModel(base, { targetModules: ['LayerNorm'] })).to.throw(/is a LayerNorm/);
    expect(() => getPeftModel(base, { modulesToSave: ['head'] })).to.throw(/modulesToSave has 'head'/);
    const refusal = async (changes) =>
      (await rejection(PeftModel.fromPretrained(base, await writeAdapter({ ...adapter, ...changes })))).message;
    expect(await refusal({})).to.match(/classifier\.\w+ is \[3.*not \[4.*numLabels/);
    expect(await refusal({ config: { ...adapter.config, use_dora: true } })).to.include('use_dora: true');
    expect(await refusal({ weights: adapter.weights.filter(([name]) => name.includes('lora_A')) })).to.include(
      'lacks some of its factors',
    );
    expect((await rejection(models.AutoModel.fromPretrained(at('adapter')))).message).to.include(
      'holds only an adapter',
    );
    expect(trainedIn(base)).to.deep.equal(names);
    base.dispose();
  });
});

describe('A LoRA run', () => {
  const at = useTemporaryFolder();
  const recorded = recordedAs('gpt2 for language');

  class Writer extends LightningModule {
    saveFrozenWeights = false;

    constructor(options) {
      super();
      this.saveHyperparameters(options);
    }

    async configureModel() {
      this.model ??= getPeftModel(await models.AutoModelForCausalLM.fromPretrained(this.hparams.name), {
        loraDropout: 0.1,
      }).train();
    }

    trainingStep(batch) {
      return this.model.forward(batch).loss;
    }

    configureOptimizers() {
      return new optim.AdamW(this.parameters(), { lr: 0.01 });
    }
  }

  it('resumes exactly from a checkpoint without its base, and refuses another base', async () => {
    const name = await writeModel(at('base'), recorded);
    const fit = async (ckptPath) => {
      const model = new Writer({ name });
      const callbacks = new ModelCheckpoint({
        dirpath: at(ckptPath ? 'again' : 'first'),
        filename: '{step}',
        everyNTrainSteps: 2,
        saveTopK: -1,
      });
      await quietTrainer({ maxEpochs: 5, enableCheckpointing: true, callbacks }).fit(model, {
        trainDataloaders: [decode(recorded.inputs)],
        ckptPath,
      });
      return numbersIn(model);
    };
    seedEverything(0);
    const [expected, ckptPath] = [await fit(), at('first', 'step=2.ckpt')];
    expect(await fit(ckptPath)).to.deep.equal(expected);
    const opened = await Writer.loadFromCheckpoint(ckptPath);
    expect(
      opened.model.generate({ inputIds: tf.fill([1, 1], 3, 'int32'), maxNewTokens: 2, eosTokenId: [] }).shape,
    ).to.deep.equal([1, 3]);

    await writeModel(name, { ...recorded, weights: recorded.weights.toReversed() });
    expect((await rejection(fit(ckptPath))).code).to.equal('FROZEN_WEIGHTS_DIFFER');
  });
});
