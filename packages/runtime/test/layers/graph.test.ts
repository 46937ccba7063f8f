import { adoptLayer, tf } from '@fulgur/runtime';
import { expect } from 'chai';

const { activation, dense, embedding, flatten, inputLayer, lstm, masking } = tf.layers;

const MODELS = {
  'dense layers': () => [dense({ units: 4, inputShape: [3], activation: 'relu' }), dense({ units: 2 })],
  'a layer that returns its input': () => [
    activation({ activation: 'linear', inputShape: [3] }),
    activation({ activation: 'linear' }),
  ],
  'an input layer alone': () => [inputLayer({ inputShape: [3] })],
  'a model within a model': () => [
    tf.sequential({ layers: [embedding({ inputDim: 5, outputDim: 2, inputLength: 3 })] }),
    flatten(),
  ],
  'an embedding that masks': () => [
    embedding({ inputDim: 5, outputDim: 2, inputLength: 3, maskZero: true }),
    lstm({ units: 2 }),
  ],
  'a masking layer': () => [
    tf.layers.reshape({ inputShape: [3], targetShape: [3, 1] }),
    masking(),
    lstm({ units: 2, biasInitializer: 'ones', unitForgetBias: false }),
  ],
};

describe('a Sequential that a module holds', () => {
  for (const [title, layers] of Object.entries(MODELS)) {
    it(`gives the same in either mode and leaves one tensor, for ${title}`, () => {
      const model = tf.sequential({ layers: layers() });
      tf.tidy(() => {
        const x = tf.tensor2d([1, 2, 0, 4, 0, 0], [2, 3], 'int32');
        const run = (training) => model.apply(x, { training }) as tf.Tensor;
        const expected = run(false);
        adoptLayer(model, undefined, true);
        for (const training of [false, true]) {
          const before = tf.memory().numTensors;
          const actual = run(training);
          expect(tf.memory().numTensors).to.equal(before + 1);
          expect([actual.dtype, actual.arraySync()]).to.eql([expected.dtype, expected.arraySync()]);
        }
      });
      model.dispose();
    });
  }

  it('runs a layer that is added after its first call', () => {
    const model = tf.sequential({ layers: MODELS['dense layers']() });
    adoptLayer(model, undefined, true);
    const shape = () => tf.tidy(() => (model.apply(tf.ones([1, 3])) as tf.Tensor).shape);
    expect(shape()).to.eql([1, 2]);
    model.add(dense({ units: 7 }));
    expect(shape()).to.eql([1, 7]);
    model.dispose();
  });
});
