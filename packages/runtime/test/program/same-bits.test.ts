import { adamUpdate, attention, autocast, layerNormalize, roundTo, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { batchNormTraining } from '../../src/ops/batch-norm.js';
import { withRoutes } from '../../src/ops/support/define.js';
import { Draw } from '../repairs/draw.js';
import { ELEMENTWISE_CASES } from '../repairs/elementwise-cases.js';
import { LAYOUT_CASES } from '../repairs/layout-cases.js';
import { NETWORK_CASES } from '../repairs/network-cases.js';
import { describeNative, expectEagerBits, withGraph } from './support.js';

const RUNS = Number(process.env.FULGUR_LAZY_RUNS ?? 1);

/** The outputs of `fn`, then the gradients of a sum of them that weighs each element differently. */
function withGradients(fn, inputs) {
  const total = (...sources) =>
    [fn(...sources.map((source) => source.clone()))]
      .flat()
      .map((output) => output.sin().sum())
      .reduce((sum, part) => sum.add(part));
  return [fn(...inputs), tf.grads(total)(inputs)].flat();
}

const normal = (shape, seed) => tf.randomNormal(shape, 0, 1, 'float32', seed + 1);

/** What a pass might be tempted to rewrite. Each takes tensors of the shapes given. */
const TEMPTATIONS = {
  'a sum of sums': [(a, b, c) => a.add(b).add(c.add(a)).add(b), [999], [999], [999]],
  'addN of temporaries': [(a, b, c) => tf.addN([a, b, c.exp(), b.sin()]), [999], [999], [999]],
  'a common factor': [(a, b, c) => a.mul(b).add(a.mul(c)), [999], [999], [999]],
  'log(1 + x), exp(x) - 1 and x / sqrt(y)': [(a) => a.exp().sub(1).abs().add(1).log().div(a.abs().sqrt()), [999]],
  'zeros and ones': [(a) => [a.mul(tf.zerosLike(a)), a.neg().mul(0).add(tf.zerosLike(a))], [999]],
  'numbers too small to be normal': [(a) => a.mul(1e-20).mul(1e-19).mul(1e30), [999]],
  'a round trip through a narrow type': [(a) => [roundTo(a, 'float16').mul(3), roundTo(a, 'bfloat16').mul(3)], [999]],
  'swish and mish': [(a) => [a.mul(a.sigmoid()), a.mul(a.softplus().tanh())], [64, 64]],
  softmax: [(a, b) => [a.softmax(), b.softmax()], [8, 40], [256, 96]],
  'a dense layer': [(a, b, bias) => tf.fused.matMul({ a, b, bias, activation: 'relu' }), [64, 300], [300, 70], [70]],
  'a large bias': [(a, bias) => a.add(bias), [3, 200, 70], [70]],
  'a scaled batch product': [(a, b) => a.matMul(b.transpose([0, 2, 1])).mul(0.3), [4, 33, 50], [4, 33, 50]],
  'a padded convolution with a bias': [
    (x, filter, bias) =>
      tf.fused.conv2d({
        x: x.pad([
          [0, 0],
          [1, 1],
          [1, 1],
          [0, 0],
        ]),
        filter,
        bias,
        strides: 1,
        pad: 'valid',
      }),
    [2, 12, 12, 20],
    [3, 3, 20, 24],
    [24],
  ],
  'poolings with ties': [
    (x) =>
      [
        [2, 2, 'valid'],
        [2, 2, 'same'],
        [3, 1, 'same'],
        [3, 2, 'valid'],
      ].map((window) => tf.maxPool(x.round(), ...window)),
    [2, 11, 11, 20],
  ],
  'a pooling of NaN and infinities': [(x) => tf.maxPool(x.round().log(), 2, 2, 'valid'), [2, 10, 10, 20]],
  'batch norm with channels first, whose gradient has outputs that mean nothing': [
    (x, scale) => {
      const moving = { movingMean: tf.zeros([3]), movingVariance: tf.ones([3]) };
      return batchNormTraining({ x, scale, ...moving }, { axis: 1, epsilon: 1e-3, momentum: 0.9 })[0];
    },
    [4, 3, 5, 5],
    [3],
  ],
  'a transformer block': [
    (x, weights, scale) => {
      const mixed = layerNormalize({ x, scale, offset: scale }, { axes: 1, epsilon: 1e-5 })[0].matMul(weights);
      return attention({ query: mixed, key: x, value: mixed }, { scale: 0.2, isCausal: true });
    },
    [2, 4, 64, 32],
    [32, 32],
    [32],
  ],
  autocast: [
    (a, b) => ['bfloat16', 'float16'].map((type) => autocast(type, () => a.matMul(b).relu().matMul(b))),
    [16, 48],
    [48, 48],
  ],
};

/** Each takes a float32 matrix and an int32 one. */
const WITHOUT_GRADIENTS = {
  comparisons: (x, n) =>
    ['equal', 'notEqual', 'less', 'lessEqual', 'greater', 'greaterEqual'].flatMap((op) => [x[op](n), n[op](n.neg())]),
  logic: (x, n) => {
    const [a, b] = [x.greater(0), n.toBool()];
    const tests = [x.log().isNaN(), x.div(n).isInf(), x.isFinite()];
    return [a.logicalAnd(b), a.logicalOr(b), a.logicalXor(b), a.all(1), b.any(), a.where(b, a), a.sum(), ...tests];
  },
  'integer arithmetic': (_, n) => {
    const positive = n.abs().add(tf.scalar(1, 'int32'));
    const binary = ['add', 'sub', 'mul', 'floorDiv', 'mod', 'maximum', 'minimum', 'squaredDifference', 'pow'];
    const unary = ['sum', 'prod', 'max', 'min', 'mean', 'square', 'sign', 'relu', 'cumsum', 'argMax', 'argMin'];
    return [...binary.map((op) => n[op](positive)), ...unary.map((op) => n[op]()), n.clipByValue(-1, 2)];
  },
  'integer and boolean layouts': (x, n) =>
    [n, x.greater(0)].flatMap((t) => [
      t.transpose().expandDims(1).tile([1, 2, 1]).reverse(0),
      tf.concat([t, t.onesLike(), t.zerosLike()]).slice([1, 1], [9, 2]),
      tf.stack(tf.split(t, 2)).gather([1, 0]),
    ]),
  sequences: (x, n) => [
    x.add(tf.linspace(0, 1, 5)),
    n.add(tf.range(0, 5, 1, 'int32')),
    tf.oneHot(n, 3),
    tf.eye(4).matMul(x),
  ],
};

describeNative("a lazy graph gives eager's bits", () => {
  for (const [title, [fn, ...shapes]] of Object.entries(TEMPTATIONS)) {
    it(`for ${title}`, () =>
      withGraph((graph) => {
        expectEagerBits(graph, (round) =>
          withGradients(
            fn,
            shapes.map((shape, index) => normal(shape, 10 * round + index)),
          ),
        );
        expect(graph.stats.cacheHits).to.be.above(0);
      }));
  }

  for (const [title, fn] of Object.entries(WITHOUT_GRADIENTS)) {
    it(`for ${title}`, () =>
      withGraph((graph) => {
        expectEagerBits(graph, (round) =>
          fn(
            normal([4, 5], round).mul(3),
            normal([4, 5], round + 9)
              .mul(3)
              .toInt(),
          ),
        );
        expect(graph.stats.cacheHits).to.be.above(0);
      }));
  }

  it('for Adam on a large parameter, whose ops work through resource variables', () =>
    withGraph((graph) => {
      const update = (round) => {
        const [param, grad, expAvg, root] = [0, 1, 2, 3].map((index) => normal([40_000], 10 * round + index));
        const [lr, oneMinusBeta1, oneMinusBeta2, eps] = [0.01, 0.1, 0.001, 1e-8].map((value) => tf.scalar(value));
        const inputs = {
          param,
          grad: grad.mul(2),
          expAvg,
          expAvgSq: root.square(),
          lr,
          oneMinusBeta1,
          oneMinusBeta2,
          eps,
        };
        return [...adamUpdate(inputs, { maximize: false }), param, expAvg];
      };
      withRoutes(['resources', 'tensorflow'], () => expectEagerBits(graph, update));
      expect(graph.stats).to.deep.include({ cacheHits: 2, earlyRuns: {} });
    }));

  for (const [group, cases] of Object.entries({ ELEMENTWISE_CASES, LAYOUT_CASES, NETWORK_CASES })) {
    it(`for every op of ${group} and its gradient`, () => {
      const property = fc.property(fc.gen(), fc.nat(), (generate, seed) => {
        for (const [title, makeCase] of Object.entries(cases)) {
          try {
            withGraph((graph) => {
              const [fn, inputs] = makeCase(new Draw(generate, seed));
              expectEagerBits(graph, (round) =>
                withGradients(
                  fn,
                  inputs.map((input) => input.mul(1 - round / 64)),
                ),
              );
            });
          } catch (cause) {
            throw new Error(`The case '${title}' failed.`, { cause });
          }
        }
      });
      fc.assert(property, { seed: 5, numRuns: RUNS, unbiased: true, endOnFailure: true, includeErrorInReport: true });
    });
  }
});
