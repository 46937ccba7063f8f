import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { backward, enableGrad, loadSafetensors, nn, seedEverything, tf } from 'fulgur';
import * as models from 'fulgur/models';
import { expectValues } from '../../../test/support/expect-values.js';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { decode, weightedSum } from '../../nn/test/layers/replay.js';
import { describeNative, lazily, valuesOf, withGraph } from '../../runtime/test/program/support.js';
import { expectGradients, expectOutputs, forbidLeaks, loadRecorded, RECORDED, recordedAs } from './support.js';

describe('Each architecture', () => {
  const at = useTemporaryFolder();
  forbidLeaks();

  for (const recorded of RECORDED.architectures) {
    it(`gives Python's outputs and gradients, and saves its files: ${recorded.title}`, async () => {
      const model = await loadRecorded(at('given'), recorded);
      expect(model.loadingInfo).to.deep.include({ missingKeys: [], mismatchedKeys: [], unexpectedKeys: [] });
      expect(model.training).to.equal(false);

      await model.savePretrained(at('saved'));
      const [given, saved] = await Promise.all(
        ['given', 'saved'].map((name) => loadSafetensors(at(name, 'model.safetensors'))),
      );
      expect(saved).to.have.all.keys(Object.keys(given));
      for (const name in given) expect(valuesOf(saved[name]), name).to.deep.equal(valuesOf(given[name]));
      expect(JSON.parse(readFileSync(at('saved', 'config.json'), 'utf8'))).to.deep.include({
        ...recorded.config,
        ...(recorded.config.pretrained_cfg && {
          pretrained_cfg: { ...recorded.config.pretrained_cfg, num_classes: 3 },
        }),
      });

      const { labels, ...inputs } = decode(recorded.inputs);
      expect(tf.tidy(() => model.baseModel.forward(inputs).lastHiddenState.shape.at(-1))).to.equal(
        model.baseModel.hiddenSize,
      );
      tf.dispose([labels, inputs]);
      model.train(recorded.training);
      expectOutputs(model, recorded);
      expectGradients(model, recorded);
      tf.dispose([given, saved]);
      model.dispose();
    });
  }

  it("has timm's number of weights in timm's variants", () => {
    for (const [architecture, size] of Object.entries(RECORDED.timmSizes)) {
      const model = models.AutoModelForImageClassification.fromConfig({ architecture });
      expect(
        model.parameters().reduce((sum, weight) => sum + weight.size, 0),
        architecture,
      ).to.equal(size);
      model.dispose();
    }
  });

  it("starts from transformers' first values", () => {
    seedEverything(0);
    const model = models.AutoModelForCausalLM.fromConfig({
      model_type: 'gpt2',
      vocab_size: 99,
      n_embd: 48,
      n_layer: 2,
    });
    const deviations = {
      'wte.weight': 0.02,
      'c_attn.weight': 0.02,
      'c_proj.weight': 0.01,
      'c_fc.bias': 0,
      'ln_f.weight': 1,
    };
    for (const [suffix, deviation] of Object.entries(deviations)) {
      const [, weight] = model.namedParameters().find(([name]) => name.endsWith(suffix));
      expect(
        tf.tidy(() => weight.square().mean().sqrt().arraySync()),
        suffix,
      ).to.be.closeTo(deviation, deviation / 20);
    }
    model.dispose();
  });

  it('embeds a text alike, however it is padded', async () => {
    const model = await loadRecorded(at(), recordedAs('bert'));
    tf.tidy(() => {
      const embed = (inputIds) => {
        const inputs = {
          inputIds: tf.tensor([inputIds], undefined, 'int32'),
          attentionMask: tf.tensor([inputIds]).greater(0),
        };
        return models.meanPooling(model.forward(inputs).lastHiddenState, inputs.attentionMask, { normalize: true });
      };
      expectValues(embed([4, 5, 6, 0, 0]), embed([4, 5, 6]).dataSync());
      expectValues(embed([4, 5, 6]).norm(), [1]);
      expectValues(models.meanPooling(tf.tensor([[[1], [2], [9]]]), tf.tensor([[1, 1, 0]])), [1.5]);
    });
    model.dispose();
  });

  it('refuses inputs that do not fit, and says why', async () => {
    const [text, image] = [
      await loadRecorded(at('a'), recordedAs('roberta for texts')),
      await loadRecorded(at('b'), recordedAs('vit for pictures')),
    ];
    tf.tidy(() => {
      const ids = (length) => tf.fill([2, length], 3, 'int32');
      expect(text.forward({ inputIds: ids(8), labels: tf.tensor([0, 2]) }).loss.shape).to.deep.equal([]);
      for (const [call, message] of [
        [() => text.forward({ inputIds: ids(9) }), /at most 8 tokens, not 9/],
        [() => text.forward(ids(3)), /names each input/],
        [() => text.forward({ input_ids: ids(3) }), /Did you mean 'inputIds'/],
        [() => text.forward({ inputIds: ids(3).toFloat() }), /int32/],
        [() => text.forward({ inputIds: ids(3), attentionMask: ids(2) }), /attentionMask must be \[2, 3\]/],
        [() => text.forward({ inputIds: ids(3), labels: ids(2) }), /labels must be \[2, 3\]/],
        [() => image.forward({ pixelValues: tf.ones([1, 3, 8, 8]) }), /\[batch, 8, 8, 3\], with the channels last/],
      ]) {
        expect(call).to.throw(message).with.property('name', 'FulgurError');
      }
    });
    for (const model of [text, image]) model.dispose();
  });

  it("lets its parts be frozen and replaced, in timm's classifiers too", async () => {
    const [text, image] = [
      await loadRecorded(at('a'), recordedAs('bert')),
      await loadRecorded(at('b'), recordedAs("timm's resnet18")),
    ];
    for (const path of ['embeddings', 'encoder.layer']) text.getSubmodule(path).freeze();
    expect(text.parameters().filter(({ trainable }) => trainable)).to.have.members(
      text.getSubmodule('pooler.dense').parameters(),
    );
    expect(() => text.getSubmodule('encoder.layers')).to.throw(/no module at 'encoder\.layers'/);
    image.conv1.dispose();
    image.conv1 = new nn.Conv2d(3, 64, 3, { bias: false });
    enableGrad(() => backward(image.forward({ pixelValues: tf.ones([1, 9, 9, 3]) }).logits.sum()));
    expect([image.conv1.weight.grad?.shape, image.baseModel.training]).to.deep.equal([[64, 3, 3, 3], false]);
    for (const model of [text, image]) model.dispose();
  });

  it("can be a third party's", async () => {
    class Bag extends models.BaseModel {
      settings = models.readConfig(this.config, { words: models.setting.size(5) });
      hiddenSize = 2;
      table = new nn.Embedding(this.settings.words, 2);
      forward = ({ inputIds }) => ({ lastHiddenState: this.table.forward(inputIds) });
    }
    class BagForTokens extends models.TokenClassifier {
      bag = new Bag(this.config);
      dropout = new nn.Dropout(0);
      classifier = new nn.Linear(2, this.numLabels);
    }
    models.AutoModel.register('bag', Bag);
    models.AutoModelForTokenClassification.register('bag', BagForTokens);
    const bare = models.AutoModel.fromConfig({ model_type: 'bag', words: 7 });
    await bare.savePretrained(at());
    const model = await models.AutoModelForTokenClassification.fromPretrained(at(), { numLabels: 4 });
    expect(valuesOf(model.bag.table.weight)).to.deep.equal(valuesOf(bare.table.weight));
    expect(tf.tidy(() => model.forward({ inputIds: tf.fill([1, 3], 6, 'int32') }).logits.shape)).to.deep.equal([
      1, 3, 4,
    ]);
    for (const each of [bare, model]) each.dispose();
  });
});

describeNative("Each architecture's training step", () => {
  for (const title of [
    'bert for texts',
    'distilbert for tokens',
    'roberta',
    'gpt2 for texts',
    'gpt2 for language',
    'llama 3',
    'vit for pictures',
    'resnet',
    "timm's resnet50d",
  ]) {
    it(`is one program, with eager's bits whether or not it recomputes: ${title}`, () =>
      withGraph((graph) => {
        const { auto, config, inputs } = decode(recordedAs(title));
        const run = (how, recomputes) => {
          seedEverything(1);
          const model = models[auto].fromConfig(config);
          if (recomputes) model.gradientCheckpointingEnable();
          const step = () => {
            const outputs = model.forward(inputs);
            backward(outputs.loss ?? weightedSum(outputs));
            return [...model.parameters().map(({ grad }) => grad), ...model.buffers()].map((tensor) => tensor.clone());
          };
          const values = valuesOf(how(() => enableGrad(step)));
          model.dispose();
          return values;
        };
        const [expected, inGraph] = [run(tf.tidy), (step) => lazily(graph, step)];
        expect(run(tf.tidy, true)).to.deep.equal(expected);
        expect(run(inGraph, true)).to.deep.equal(expected);
        expect(run(inGraph)).to.deep.equal(expected);
        expect(graph.stats).to.deep.include({ graphRuns: 2, earlyRuns: {} });
      }));
  }
});
