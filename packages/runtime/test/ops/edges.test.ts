// Every case of the repairs, on inputs that are empty or hold NaN and infinities.
import { tf } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { ROUTE_NAMES, withRoutes } from '../../src/ops/support/define.js';
import { describeNative, expectEagerBits, withGraph } from '../program/support.js';
import { Draw } from '../repairs/draw.js';
import { ELEMENTWISE_CASES } from '../repairs/elementwise-cases.js';
import { LAYOUT_CASES } from '../repairs/layout-cases.js';
import { NETWORK_CASES } from '../repairs/network-cases.js';
import { CASES, Dice, withGradients } from './cases.js';
import { expectSameResults } from './support.js';

const RUNS = Number(process.env.FULGUR_EDGE_RUNS ?? 3);

/** Own kernels that those do not reach. Recurrence is left out: only its unrolled form lets a NaN through a masked step. */
const FUSED = /Norm|Attention|Dropout|CrossEntropy|^Elementwise: (arithmetic|activations)/;

const REPAIRS = { ...ELEMENTWISE_CASES, ...LAYOUT_CASES, ...NETWORK_CASES };

function onJavaScript(fn) {
  void tf.setBackend('cpu');
  try {
    return fn();
  } finally {
    void tf.setBackend('tensorflow');
  }
}

/** Calls `check` with each case's function and inputs, and reports all cases that fail. */
function forEachCase(check) {
  const failures = new Map();
  const attempt = (title, makeCase, seed) => {
    try {
      tf.tidy(() => void check(...makeCase(), seed, title));
    } catch (error) {
      failures.set(title, error.message.slice(0, 200));
    }
  };
  const property = fc.property(fc.gen(), fc.nat(), (generate, seed) => {
    for (const [title, makeCase] of Object.entries(REPAIRS))
      attempt(title, () => makeCase(new Draw(generate, seed)), seed);
  });
  fc.assert(property, { seed: 9, numRuns: RUNS, unbiased: true });
  for (const [title, makeCase] of Object.entries(CASES).filter(([name]) => FUSED.test(name))) {
    attempt(title, () => makeCase(new Dice(1)), 1);
  }
  expect([...failures].map((failure) => failure.join(': ')).join('\n')).to.equal('');
}

function withOneValue(x, value, seed) {
  const values = x.dataSync();
  values[seed % values.length] = value;
  return tf.tensor(values, x.shape);
}

const onEachRoute = (fn) => ROUTE_NAMES.map((_, index) => withRoutes(ROUTE_NAMES.slice(index), fn));

describeNative('broadcastTo', () => {
  it('empties an axis', () => tf.tidy(() => void expect(tf.broadcastTo([1, 2], [0, 2]).shape).to.eql([0, 2])));
});

describeNative('every op on every route', () => {
  for (const value of [NaN, Infinity, -Infinity]) {
    it(`agrees on an input that holds ${value}`, () =>
      forEachCase((fn, [first, ...rest], seed, title) => {
        const inputs = [withOneValue(first, value, seed), ...rest];
        const onClones = (...sources) => fn(...sources.map((x) => x.clone()));
        // Routes differ in whether they multiply a padding's zeros, and in which element of a window a NaN stands for.
        const run = () => (title in NETWORK_CASES ? [onClones(...inputs)].flat() : withGradients(onClones, inputs));
        const [best, ...others] = onEachRoute(run);
        for (const results of others) expectSameResults(results, best);
      }));
  }

  it("gives the JavaScript backend's shapes for an empty first axis, or refuses it", () =>
    forEachCase((fn, [first, ...rest]) => {
      if (first.rank === 0) return;
      const run = () => [fn(tf.zeros([0, ...first.shape.slice(1)]), ...rest)].flat();
      const outcome = (call) => {
        try {
          return call();
        } catch {
          return undefined;
        }
      };
      const [best, ...others] = onEachRoute(() => outcome(run));
      if (!best) return expect(others).to.eql([undefined, undefined]);
      for (const results of others) expectSameResults(results, best);
      withGraph((graph) => expectEagerBits(graph, run, 1));
      const portable = onJavaScript(() => outcome(run));
      if (portable) expect(best.map(({ shape }) => shape)).to.eql(portable.map(({ shape }) => shape));
    }));
});
