import { expect } from 'chai';
import fc from 'fast-check';
import { crossEntropy, gelu, getRandomState, layerNorm, scaledDotProductAttention, setRandomState, tf } from 'fulgur';
import { describeOnBackends } from '../../../../test/support/each-backend.js';
import { expectValues } from '../../../../test/support/expect-values.js';

const normal = (shape, seed) => tf.randomNormal(shape, 0, 1, 'float32', seed);

/** The value, then the gradients. */
function outcome(fn, inputs) {
  const weighted = (...tensors) => {
    const y = fn(...tensors);
    return y.mul(tf.cos(tf.range(0, y.size)).reshape(y.shape)).sum();
  };
  return [fn(...inputs), ...tf.grads(weighted)(inputs)];
}

function expectSame(fused, plain, inputs) {
  const expected = outcome(plain, inputs);
  outcome(fused, inputs).forEach((tensor, index) => expectValues(tensor, expected[index].dataSync(), 1e-4));
}

const plainAttention = (q, k, v, bias = 0) =>
  tf
    .softmax(
      q
        .matMul(k, false, true)
        .div(Math.sqrt(q.shape.at(-1)))
        .add(bias),
    )
    .matMul(v);

describeOnBackends('fused kernels', () => {
  it('give cross-entropy for enough classes to use oneDNN, also where the probability underflows', () => {
    const labels = tf.tensor([7, 4999, -100, 0], [4], 'int32');
    const plain = (x) => tf.logSoftmax(x).mul(tf.oneHot(labels, 5000)).sum(-1).neg();
    const logits = normal([4, 5000], 1).mul(tf.tensor([[1], [100], [1], [5]]));
    expectSame((x) => crossEntropy(x, labels, { reduction: 'none' }), plain, [logits]);
  });

  it('give causal attention over enough scores to use oneDNN', () => {
    const bias = tf.linalg.bandPart(tf.ones([96, 96]), -1, 0).log();
    const inputs = [1, 2, 3].map((seed) => normal([1, 2, 96, 4], seed));
    const fused = (q, k, v) => scaledDotProductAttention(q, k, v, { isCausal: true });
    expectSame(fused, (q, k, v) => plainAttention(q, k, v, bias), inputs);
  });

  it('count each use when one tensor is query, key and value', () => {
    expectSame(
      (x) => scaledDotProductAttention(x, x, x),
      (x) => plainAttention(x, x, x),
      [normal([2, 3, 4], 1)],
    );
  });

  it('let consecutive heads share keys and values, with enableGqa', () => {
    const inputs = [6, 2, 2].map((heads, seed) => normal([2, heads, 5, 3], seed + 1));
    const repeated = (x) => x.gather([0, 0, 0, 1, 1, 1], 1);
    const fused = (q, k, v) => scaledDotProductAttention(q, k, v, { enableGqa: true });
    expectSame(fused, (q, k, v) => plainAttention(q, repeated(k), repeated(v)), inputs);
    expect(() => scaledDotProductAttention(...inputs))
      .to.throw()
      .with.property('code', 'SHAPE_MISMATCH');
  });

  it('combine isCausal with a mask', () => {
    const x = normal([3, 2], 1);
    const attended = scaledDotProductAttention(x, x, x, { isCausal: true, attnMask: tf.tensor([false, true, true]) });
    const attnMask = tf.tensor([0, 0, 0, 0, 1, 0, 0, 1, 1], [3, 3], 'bool');
    expectValues(attended, scaledDotProductAttention(x, x, x, { attnMask }).dataSync());
    expectValues(attended.slice(0, 1), [0, 0]);
  });

  it('drop attention weights, with the same mask forward and backward', () => {
    const state = getRandomState();
    const seeded = (fn) => (q, k, v) => {
      setRandomState(state);
      return fn(q, k, v);
    };
    const fused = (q, k, v) => scaledDotProductAttention(q, k, v, { dropoutP: 0.5, scale: 1 });
    const plain = (q, k, v) => tf.dropout(tf.softmax(q.matMul(k, false, true)), 0.5).matMul(v);
    const inputs = [1, 2, 3].map((seed) => normal([2, 5, 3], seed));
    expectSame(seeded(fused), seeded(plain), inputs);
    expect(fused(...inputs).arraySync()).not.to.eql(fused(...inputs).arraySync());
  });

  it('give layer norm for any shape, far from zero too', () => {
    const shapes = fc.array(fc.integer({ min: 1, max: 4 }), { maxLength: 4 });
    const property = fc.property(shapes, fc.integer({ min: 3, max: 20 }), fc.nat(1000), (leading, width, seed) => {
      const plain = (x, weight, bias) => {
        const centred = x.sub(x.mean(-1, true));
        return centred.mul(centred.square().mean(-1, true).add(1e-5).rsqrt()).mul(weight).add(bias);
      };
      const inputs = [normal([...leading, width], seed).add(30), normal([width], seed + 1), normal([width], seed + 2)];
      expectSame((x, weight, bias) => layerNorm(x, width, { weight, bias }), plain, inputs);
    });
    fc.assert(property, { seed: 1, numRuns: 15 });
  });

  it("serve the layers' GELU activations", () => {
    const x = normal([2, 3], 1);
    for (const [activation, approximate] of [
      ['gelu', 'none'],
      ['gelu_new', 'tanh'],
    ]) {
      expectValues(tf.layers.activation({ activation }).apply(x), gelu(x, { approximate }).dataSync(), 0);
    }
  });

  it('let batch norm train on a single sample', () => {
    const layer = tf.layers.batchNormalization({ momentum: 0.5 });
    expectValues(layer.apply(tf.tensor([[2, 4]]), { training: true }).add(1), [1, 1]);
    expectValues(tf.concat(layer.getWeights().slice(2)), [1, 2, 0.5, 0.5]);
    layer.dispose();
  });
});
