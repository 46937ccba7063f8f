// Holds every class of layer to the outputs and gradients that Keras gave.
import { tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { CASES, inputsOf, load, TEXT, valuesOf, type Case } from './keras-cases.js';

// Read now, before any test registers a custom layer.
const CLASSES = Object.entries(tf.serialization.SerializationMap.getMap().classNameMap)
  .filter(([, [type]]) => type.prototype instanceof tf.layers.Layer && !/^class\b/.test(String(type)))
  .map(([name]) => name);

async function savedAndLoaded(model: tf.LayersModel): Promise<tf.LayersModel> {
  let file: tf.io.ModelArtifacts;
  await model.save(tf.io.withSaveHandler(async (artifacts) => void (file = artifacts) as never));
  return tf.loadLayersModel(
    tf.io.fromMemory({ ...file, modelTopology: JSON.parse(JSON.stringify(file.modelTopology)) }),
  );
}

function expectClose(actual: tf.Tensor, expected: number[], what: string): void {
  const values = actual.dataSync();
  expect(values.length, what).to.equal(expected.length);
  expected.forEach((value, i) =>
    expect(values[i], `${what}[${i}]`).to.be.closeTo(value, 1e-4 * Math.max(1, Math.abs(value))),
  );
}

function expectOutputs(ys: tf.Tensor[], { outputs }: Case): void {
  expect(ys.map((y) => y.shape)).to.eql(outputs.map(({ shape }) => shape));
  ys.forEach((y, i) => expectClose(y, outputs[i].values, `output ${i}`));
}

function compare(model: tf.LayersModel, recorded: Case): void {
  const xs = inputsOf(recorded);
  const weights = model.getWeights();
  const inKerasOrder = valuesOf(recorded).map(([first]) => weights.find((weight) => weight.dataSync()[0] === first));
  const sources = [...xs.filter((_, i) => recorded.inputs[i].shape), ...inKerasOrder];
  const forward = () => [model.apply(xs, { training: recorded.training })].flat() as tf.Tensor[];
  const ys = forward();
  expectOutputs(ys, recorded);
  ys.forEach((y, i) => expect(model.outputs[i].shape.map((size, axis) => size ?? y.shape[axis])).to.eql(y.shape));
  // A moving statistic has no gradient.
  const trained = sources.filter((source) => (source as tf.Variable).trainable !== false);
  if (trained.length === 0) return;
  const total = () => {
    const weighted = forward().map((y) => y.flatten().mul(tf.range(0, y.size).cos()).sum());
    return tf.addN([...weighted, ...model.calculateLosses()]);
  };
  tf.grads(total)(trained).forEach((gradient, i) => {
    expectClose(gradient, recorded.gradients[sources.indexOf(trained[i])], `gradient ${i}`);
  });
}

describe('layers, against Keras', () => {
  const { emitWarning } = process;
  // What `model.save` warns of has its own tests.
  before(() => (process.emitWarning = () => {}));
  after(() => (process.emitWarning = emitWarning));

  it("covers every class in tfjs's registry", () => {
    // Keras has no such class as Model in its files, and no ConvLSTM2DCell outside a ConvLSTM2D.
    const missing = CLASSES.filter((name) => !TEXT.includes(`"class_name":"${name}"`));
    expect(missing).to.have.members(['Model', 'ConvLSTM2DCell']);
  });

  for (const [title, recorded] of Object.entries(CASES)) {
    it(title, async () => {
      const model = await load(recorded);
      const copy = await savedAndLoaded(model);
      const before = tf.memory().numTensors;
      tf.tidy(() => {
        compare(model, recorded);
        const xs = inputsOf(recorded);
        expectOutputs(
          [recorded.training ? copy.apply(xs, { training: true }) : copy.predict(xs)].flat() as tf.Tensor[],
          recorded,
        );
      });
      expect(tf.memory().numTensors).to.equal(before);
      for (const each of [model, copy]) tf.dispose(each.getWeights());
    });
  }
});
