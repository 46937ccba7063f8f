// What a recording from Keras cannot show: calls by hand, refusals, files and warnings.
import { tf } from '@fulgur/runtime';
import { expect } from 'chai';

const { layers } = tf;
const values = (x) => (x as tf.Tensor).arraySync();
const ids = (row: number[]) => tf.tensor2d([row], undefined, 'int32');
const embedding = () => layers.embedding({ inputDim: 5, outputDim: 3, maskZero: true, embeddingsInitializer: 'ones' });
const reader = (options = {}) => layers.simpleRNN({ units: 2, ...options });
const sequential = (...list: tf.layers.Layer[]) => tf.sequential({ layers: list });

function expectClose(actual, expected): void {
  expect(actual.shape).to.eql(expected.shape);
  expect(values(actual.sub(expected).abs().max())).to.be.below(1e-5);
}

async function warningsOf(action: () => Promise<unknown>): Promise<string[]> {
  const { emitWarning } = process;
  const seen: string[] = [];
  process.emitWarning = (message, options) => void seen.push(`${options.code}: ${message}`);
  await action().finally(() => (process.emitWarning = emitWarning));
  return seen;
}

async function save(model: tf.LayersModel) {
  let file: tf.io.ModelArtifacts;
  const warnings = await warningsOf(() =>
    model.save(tf.io.withSaveHandler(async (made) => void (file = made) as never)),
  );
  return { file, warnings };
}

describe('repaired layers', () => {
  beforeEach(() => tf.engine().startScope());
  afterEach(() => tf.engine().endScope());

  it('hand a mask from one call to the next, and free it with its tensor', () => {
    const [embed, read] = [embedding(), reader()];
    const expected = read.apply(embed.apply(ids([4, 2])));
    const padded = ids([4, 2, 0, 0]);
    const before = tf.memory().numTensors;
    const embedded = embed.apply(padded) as tf.Tensor;
    tf.tidy(() => expectClose(read.apply(embedded), expected));
    embedded.dispose();
    expect(tf.memory().numTensors).to.equal(before);
  });

  it("take a mask given to a model as its input's", () => {
    const model = sequential(reader({ inputShape: [null, 1] }), layers.repeatVector({ n: 3 }), reader());
    const x = tf.randomNormal([1, 3, 1]);
    expectClose(model.apply(x, { mask: tf.tensor([[true, true, false]]) }), model.apply(x.slice([0, 0], [1, 2])));
  });

  it('skip masked frames in a convolutional LSTM', () => {
    const layer = layers.convLstm2d({ filters: 1, kernelSize: 1 });
    const x = tf.randomNormal([1, 2, 2, 2, 1]);
    expectClose(layer.apply(x, { mask: tf.tensor([[true, false]]) }), layer.apply(x.slice([0, 0], [1, 1])));
  });

  it("leave the caller's arguments as they were", () => {
    const kwargs = {};
    reader().apply([tf.ones([1, 2, 1]), tf.ones([1, 2])], kwargs);
    expect(kwargs).to.eql({});
  });

  it('compute the same in fit, evaluate, predict and execute as in apply', async () => {
    const model = sequential(embedding(), reader(), layers.repeatVector({ n: 6 }), reader({ name: 'last' }));
    model.compile({ optimizer: tf.train.sgd(0), loss: 'meanSquaredError' });
    const x = ids([4, 2, 0, 0]);
    const y = model.apply(ids([4, 2])) as tf.Tensor;
    expectClose(model.predict(x), y);
    expectClose(model.execute(x, model.outputs[0].name), y);
    expect(values(model.evaluate(x, y.add(1)))).to.be.closeTo(1, 1e-5);
    expect(await model.trainOnBatch(x, y.add(1))).to.be.closeTo(1, 1e-5);
  });

  it('step a stateful layer once, however many of its outputs are used', () => {
    const input = tf.input({ batchShape: [1, 2, 1] });
    const layer = reader({ stateful: true, returnState: true });
    const model = tf.model({ inputs: input, outputs: layer.apply(input) as tf.SymbolicTensor[] });
    const x = tf.ones([1, 2, 1]);
    const [first] = model.predict(x) as tf.Tensor[];
    layer.resetStates();
    expectClose(first, layer.apply(x)[0]);
  });

  it('keep ids above 2^24 on their way to an embedding', () => {
    const id = 2 ** 24 + 1;
    const table = layers.embedding({ inputDim: id + 1, outputDim: 1, embeddingsInitializer: 'zeros' });
    const model = sequential(layers.reshape({ inputShape: [1], targetShape: [1] }), sequential(table));
    table.setWeights([
      tf.pad(tf.tensor2d([[7]]), [
        [id, 0],
        [0, 0],
      ]),
    ]);
    expect([values(model.apply(ids([id]))), values(model.predict(ids([id])))]).to.eql([[[[7]]], [[[7]]]]);
    tf.dispose(table.getWeights());
  });

  it('normalize the last axis at any rank, and refuse another rank for an axis counted from the start', () => {
    const [last, second] = [-1, 1].map((axis) => layers.layerNormalization({ axis }));
    for (const layer of [last, second]) layer.apply(tf.input({ shape: [4] }));
    const x = tf.randomNormal([2, 4, 4]);
    expectClose(last.apply(x), (last.apply(x.reshape([8, 4])) as tf.Tensor).reshape(x.shape));
    expect(() => second.apply(x)).to.throw(/built to normalize axis 1 of \[null,4\], and got \[2,4,4\]/);
  });

  it('keep mean and variance in alpha dropout', () => {
    const y = layers.alphaDropout({ rate: 0.3 }).apply(tf.randomNormal([100_000]), { training: true }) as tf.Tensor;
    const { mean, variance } = tf.moments(y);
    expect(values(mean)).to.be.closeTo(0, 0.03);
    expect(values(variance)).to.be.closeTo(1, 0.03);
  });

  it('drop out in a GRU with resetAfter, in training only', () => {
    const layer = layers.gru({ units: 8, resetAfter: true, dropout: 0.5, recurrentDropout: 0.5 } as never);
    const x = tf.ones([4, 3, 8]);
    const inference = values(layer.apply(x));
    expect(values(layer.apply(x, { training: true }))).not.to.eql(inference);
    expect(values(layer.apply(x))).to.eql(inference);
  });

  it('use pointwiseInitializer, and trainable on a wrapper', () => {
    const separable = layers.separableConv2d({ filters: 1, kernelSize: 1, pointwiseInitializer: 'ones' });
    separable.apply(tf.input({ shape: [1, 1, 1] }));
    expect(values(separable.getWeights()[1].flatten())).to.eql([1]);
    for (const wrap of [layers.bidirectional, layers.timeDistributed]) {
      const shape = wrap === layers.bidirectional ? [2, 2] : [2, 2, 2];
      const model = sequential(wrap({ layer: reader() as tf.RNN, trainable: false, inputShape: shape }));
      expect([model.trainableWeights.length, model.weights.length > 0]).to.eql([0, true]);
    }
  });

  it("count each regularizer once in a model's losses, a recurrent layer's too", () => {
    const kernel = { units: 1, kernelInitializer: 'ones', kernelRegularizer: tf.regularizers.l1({ l1: 1 }) };
    const [input, shared] = [tf.input({ shape: [2, 1] }), layers.dense(kernel)];
    const both = layers.bidirectional({ layer: reader(kernel) as tf.RNN });
    const model = tf.model({
      inputs: input,
      outputs: both.apply(shared.apply(shared.apply(input))) as tf.SymbolicTensor,
    });
    expect(model.calculateLosses().map(values)).to.eql([1, 1, 1]);
  });

  it('set the weights of stacked cells', () => {
    const cell = layers.stackedRNNCells({ cells: [layers.gruCell({ units: 1 }), layers.gruCell({ units: 2 })] });
    cell.build([1, 1]);
    const weights = cell.getWeights().map((weight) => tf.randomNormal(weight.shape));
    cell.setWeights(weights);
    expect(cell.getWeights().map(values)).to.eql(weights.map(values));
  });

  const REFUSED = {
    outputPadding: ['conv2dTranspose', { filters: 1, kernelSize: 1, outputPadding: 1 }],
    groups: ['depthwiseConv2d', { kernelSize: 1, groups: 2 }],
    timeMajor: ['lstm', { units: 1, timeMajor: true }],
    activityRegularizer: ['gru', { units: 1, activityRegularizer: 'l1l2' }],
    rmsScaling: ['layerNormalization', { rmsScaling: true }],
    dataFormat: ['resizing', { height: 1, width: 1, dataFormat: 'channelsFirst' }],
  } as const;
  for (const [option, [factory, options]] of Object.entries(REFUSED)) {
    it(`refuse ${option} in ${factory} by name`, () => {
      expect(() => layers[factory](options as never))
        .to.throw(option)
        .with.property('code', 'UNSUPPORTED_LAYER_OPTION');
    });
  }

  it('keep a NaN at a masked step out of the result', () => {
    const [x, mask] = [tf.tensor([[[1], [NaN], [2]]]), tf.tensor([[true, false, true]])];
    const readers = [reader(), layers.gru({ units: 2, resetAfter: true }), layers.globalAveragePooling1d({})];
    for (const layer of readers) expectClose(layer.apply(x, { mask }), layer.apply(tf.tensor([[[1], [2]]])));
  });

  it('refuse groups that do not divide the channels', () => {
    const layer = layers.conv1d({ filters: 2, kernelSize: 1, groups: 2 } as never);
    expect(() => layer.apply(tf.ones([1, 1, 3]))).to.throw(/groups: 2, which must divide its 3 input channels/);
  });
});

describe('model.save', () => {
  class Holder extends layers.Layer {
    static className = 'Holder';
    early = [layers.dense({ units: 2 }), layers.dense({ units: 2 })];
    late = layers.dense({ units: 2 });
    build(shape) {
      for (const layer of this.early) layer.build(shape);
    }
    call(inputs) {
      return [...this.early, this.late].reduce((x, layer) => layer.apply(x), inputs);
    }
  }
  tf.serialization.registerClass(Holder);

  it("writes a custom layer's sublayers, which load even if they are built at their first call", async () => {
    const model = sequential(new Holder({ inputShape: [2] }), layers.dense({ units: 1 }));
    const x = tf.randomNormal([3, 2]);
    const y = model.predict(x);
    const { file, warnings } = await save(model);
    expect(file.weightSpecs).to.have.length(8);
    expect(warnings.join()).to.match(/^MODEL_NEEDS_FULGUR.*custom layers/);
    expectClose((await tf.loadLayersModel(tf.io.fromMemory(file))).predict(x), y);

    const older = tf.io.fromMemory({ ...file, weightSpecs: file.weightSpecs.slice(0, 2) });
    expect((await warningsOf(() => tf.loadLayersModel(older))).join()).to.match(
      /^WEIGHTS_NOT_IN_FILE.*0\.early\.1\.kernel/,
    );
  });

  const inputShape = [4, 2];
  const UNPORTABLE = {
    'causal padding': () => [layers.conv1d({ filters: 1, kernelSize: 2, padding: 'causal', inputShape })],
    groups: () => [layers.conv1d({ filters: 2, kernelSize: 2, groups: 2, inputShape } as never)],
    resetAfter: () => [layers.gru({ units: 1, resetAfter: true, inputShape } as never)],
    dilationRate: () => [layers.depthwiseConv2d({ kernelSize: 2, dilationRate: 2, inputShape: [4, 4, 1] })],
    'mask at average': () => [embedding(), layers.globalAveragePooling1d({ name: 'average' })],
    'mask at decoder': () => [embedding(), reader(), layers.repeatVector({ n: 2 }), reader({ name: 'decoder' })],
  };
  for (const [reason, make] of Object.entries(UNPORTABLE)) {
    it(`warns that plain tfjs lacks the ${reason}`, async () => {
      const { warnings } = await save(sequential(...make()));
      expect(warnings).to.have.length(1);
      expect(warnings[0]).to.include('MODEL_NEEDS_FULGUR').and.include(`the ${reason}`);
    });
  }

  it('says nothing of a model that plain tfjs runs alike', async () => {
    const model = sequential(embedding(), layers.dropout({ rate: 0.1 }), reader({ returnSequences: true }), reader());
    expect((await save(model)).warnings).to.eql([]);
  });
});

describe('a Keras 3 file that spells out its mask', () => {
  const tensor = (name: string) => ({ class_name: '__keras_tensor__', config: { keras_history: [name, 0, 0] } });
  const layer = (class_name: string, name: string, config: object, ...inbound_nodes: object[]) => ({
    class_name,
    name,
    config: { name, ...config },
    inbound_nodes,
  });
  const load = (mask_zero: boolean) => {
    const list = [
      layer('InputLayer', 'input_1', { batch_shape: [null, null], dtype: 'int64' }),
      layer(
        'Embedding',
        'table',
        { input_dim: 5, output_dim: 2, mask_zero },
        { args: [tensor('input_1')], kwargs: {} },
      ),
      layer('NotEqual', 'not_equal', {}, { args: [tensor('input_1'), 0], kwargs: {} }),
      layer(
        'LSTM',
        'lstm',
        { units: 2 },
        { args: [tensor('table')], kwargs: { training: false, mask: tensor('not_equal') } },
      ),
    ];
    const config = { layers: list, input_layers: [['input_1', 0, 0]], output_layers: [['lstm', 0, 0]] };
    return tf.loadLayersModel(tf.io.fromMemory({ modelTopology: { class_name: 'Functional', config } }));
  };

  it("loads with the embedding's mask", async () => {
    const model = await load(true);
    tf.tidy(() => expectClose(model.predict(ids([4, 2, 0, 0])), model.predict(ids([4, 2]))));
  });

  it('is refused if no layer makes that mask', async () => {
    expect(await load(false).catch((error) => error.message)).to.include("argument 'mask'");
  });
});

describe('models that stock tfjs runs', () => {
  const dense = (units = 3) => layers.dense({ units, inputShape: [3] });
  const reload = async (model) => {
    let saved;
    await model.save(tf.io.withSaveHandler(async (artifacts) => ((saved = artifacts), {})));
    return tf.loadLayersModel(tf.io.fromMemory(saved));
  };

  it('load with the config that a custom layer wrote, and the weight that it makes late', async () => {
    class Late extends layers.Layer {
      static className = 'Late';
      constructor(config) {
        super(config);
        this.activation = config.activation;
      }
      getConfig() {
        return { ...super.getConfig(), activation: this.activation };
      }
      call([x]) {
        return x.add((this.table ??= tf.variable(tf.ones([3]), false)));
      }
    }
    tf.serialization.registerClass(Late);
    const model = sequential(dense(), new Late({ activation: 'silu' }));
    model.predict(tf.ones([1, 3]));
    model.layers[1].table.assign(tf.tensor([3, 4, 5]));
    const expected = model.predict(tf.ones([1, 3]));
    // The copy in between has not run, so the value is still waiting when it is saved.
    const loaded = await reload(await reload(model));
    expect(loaded.layers[1].activation).to.equal('silu');
    expectClose(loaded.predict(tf.ones([1, 3])), expected);
  });

  it('merge masks of different ranks by their leading axes', () => {
    const steps = embedding().apply(tf.tensor2d([1, 0, 2, 2], [2, 2], 'int32'));
    const rows = layers.masking().apply(tf.tensor2d([1, 1, 1, 0, 0, 0], [2, 3]));
    expect(values(layers.multiply().apply([steps, rows]).kerasMask)).to.eql([
      [1, 0],
      [0, 0],
    ]);
  });

  it('predict with the layers that they have now', () => {
    const model = sequential(dense());
    const width = () => model.predict(tf.ones([1, 3])).shape[1];
    const widths = [width(), (model.add(dense(1)), width()), (model.pop(), width())];
    expect(widths).to.eql([3, 1, 3]);
  });
});
