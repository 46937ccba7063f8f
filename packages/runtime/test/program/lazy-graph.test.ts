import { LazyGraph, sparseCrossEntropy, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { callKernel } from '../../src/engine/dispatch.js';
import { census, describeNative, expectEagerBits, lazily, valuesOf, withGraph } from './support.js';

const chain = (x) => x.exp().add(x).tanh().square();

function repeat(times, fn) {
  for (let round = 0; round < times; round++) fn(round);
}

/** Runs `test` with an op whose kernel a user has registered. */
function withKernel(kernel, test) {
  const kernelFunc = ({ inputs }) => tf.tidy(() => kernel(inputs));
  tf.registerKernel({ kernelName: 'LazyTestKernel', backendName: 'tensorflow', kernelFunc });
  try {
    test((inputs) => callKernel('LazyTestKernel', inputs));
  } finally {
    tf.unregisterKernel('LazyTestKernel', 'tensorflow');
  }
}

describeNative('LazyGraph', () => {
  it('runs the first step as a program too, then hits its cache', () =>
    withGraph((graph) => {
      expectEagerBits(graph, (round) => chain(tf.tensor1d([round, 1])), 6);
      expect(graph.stats).to.deep.equal({
        graphsCompiled: 1,
        cacheHits: 5,
        graphRuns: 6,
        replays: 0,
        graphsRejected: 0,
        earlyRuns: {},
      });
    }));

  it('runs nothing until the mark, and fetches only what is alive then', () =>
    withGraph((graph) => {
      const x = tf.tensor1d([1, 2]);
      repeat(4, () => lazily(graph, () => chain(x)));
      const { handles } = census();
      graph.record(() => tf.tidy(() => chain(x)));
      expect(census().handles).to.equal(handles);
      graph.markStep();
      expect(census().handles).to.equal(handles + 1);
    }));

  it('keeps one graph while numbers and data attributes change', () =>
    withGraph((graph) => {
      const x = tf.tensor1d([-3, 0.5, 4]);
      const step = (k) => [
        x
          .mul(k)
          .clipByValue(-k, k / 2)
          .add(tf.fill([3], k / 3))
          .pad([[1, 1]], k),
        tf.oneHot(tf.fill([2], k % 3, 'int32').add(tf.scalar(k % 2, 'int32')), 4, k, -k),
      ];
      expectEagerBits(graph, (round) => step(round + 1), 8);
      expect(graph.stats).to.include({ graphsCompiled: 1, cacheHits: 7 });
    }));

  it('does not mistake an op first seen on one tensor twice for a square', () =>
    withGraph((graph) => {
      const [a, b] = [tf.tensor1d([2, 3]), tf.tensor1d([5, 7])];
      expectEagerBits(graph, (round) => chain(a.mul(round === 0 ? a : b).div(40)), 5);
    }));

  it('runs what is pending for a read, an eager op or another graph, and says which', () =>
    withGraph((graph) =>
      withGraph((other) => {
        const x = tf.tensor1d([1, 2]);
        const expected = valuesOf(lazily(graph, () => chain(x)));
        lazily(other, () => x.neg());
        const pending = () => graph.record(() => chain(x));
        expect(valuesOf(pending())).to.deep.equal(expected);
        expect(valuesOf(pending().neg().neg())).to.deep.equal(expected);
        const handed = pending();
        expect(valuesOf(lazily(other, () => handed.neg().neg()))).to.deep.equal(expected);
        expect(graph.stats.earlyRuns).to.deep.equal({
          'a value was read': 1,
          'an eager op': 1,
          'an op of another lazy graph': 1,
        });
        graph.dispose();
      }),
    ));

  it('leaves other code eager, and its trace alone, while ops are pending', () =>
    withGraph((graph) => {
      const x = tf.tensor1d([1, 2]);
      repeat(6, (round) => {
        graph.record(() => tf.tidy(() => chain(x)));
        expect(
          tf
            .range(0, round + 1)
            .add(x.sum())
            .max()
            .arraySync(),
        ).to.equal(round + 3);
        graph.markStep();
      });
      expect(graph.stats).to.deep.include({ graphsCompiled: 1, cacheHits: 5, earlyRuns: {} });
    }));

  it('computes what is pending when it is disposed', () =>
    withGraph((graph) => {
      const x = tf.tensor1d([1, 2]);
      lazily(graph, () => chain(x));
      const y = graph.record(() => chain(x));
      graph.dispose();
      expect(graph.stats.graphRuns).to.equal(2);
      expect(valuesOf(y)).to.deep.equal(valuesOf(chain(x)));
    }));

  it('runs at once an op whose shapes depend on values, and says so', () =>
    withGraph((graph) => {
      expectEagerBits(graph, (round) => tf.unique(tf.tensor1d([round, 1]).neg()).values.neg());
      expect(graph.stats.earlyRuns).to.deep.equal({ 'Unique depends on more than shapes': 3 });
    }));

  describe("calls a user's kernel every time, when it", () => {
    let hidden = 0;
    const cases = {
      'reads values': ({ x }) => x.add(x.dataSync()[0]),
      'draws random numbers': ({ x }) => x.add(Math.random()),
      'keeps a number of its own': ({ x }) => x.add(hidden++),
    };
    for (const [habit, kernel] of Object.entries(cases)) {
      it(habit, () =>
        withKernel(kernel, (op) =>
          withGraph((graph) => {
            const shift = (round) => {
              const x = tf.tensor1d([round, 1]).neg();
              return op({ x }).sub(x);
            };
            const shifts = [2, 3, 4, 5, 6].map((round) => lazily(graph, () => shift(round)).dataSync()[0]);
            expect(new Set(shifts).size).to.equal(5);
            expect(graph.stats.earlyRuns).to.deep.equal(habit === 'reads values' ? { 'a value was read': 5 } : {});
          }),
        ),
      );
    }

    it('uses a tensor of its own', () =>
      withGraph((graph) => {
        const offset = tf.variable(tf.scalar(0));
        withKernel(
          ({ x }) => x.add(offset),
          (op) =>
            expectEagerBits(graph, (round) => (offset.assign(tf.scalar(round)), chain(op({ x: tf.zeros([2]) }))), 5),
        );
        offset.dispose();
      }));
  });

  it('throws an error of type at the call that has it', () =>
    withGraph((graph) =>
      graph.record(() =>
        expect(() => callKernel('Sin', { x: tf.ones([2], 'int32') })).to.throw(/Sin failed on int32 \[2\]/),
      ),
    ));

  it('throws a shape error at the call that has it', () =>
    withGraph((graph) => {
      const x = tf.ones([2, 3]);
      repeat(4, () =>
        lazily(graph, () => {
          expect(() => chain(x).add(tf.ones([4]))).to.throw(/broadcast|shape/i);
          return x;
        }),
      );
    }));

  describe('with a value that an op refuses', () => {
    const table = () => tf.tensor2d([1, 2, 3, 4, 5, 6], [3, 2]);
    const cases = {
      gather: [(index) => table().gather(index), 3, 'INDEX_OUT_OF_RANGE'],
      gatherND: [(index) => tf.gatherND(table(), index.reshape([1, 1])), 3, 'LAZY_OP_FAILED'],
      scatterND: [(index) => tf.scatterND(index.reshape([1, 1]), tf.ones([1]), [3]), -1, 'LAZY_OP_FAILED'],
      unsortedSegmentSum: [(index) => tf.unsortedSegmentSum(tf.ones([1]), index, 3), 3, 'LAZY_OP_FAILED'],
      floorDiv: [(index) => tf.floorDiv(tf.ones([1], 'int32'), index).toFloat(), 0, 'LAZY_OP_FAILED'],
      crossEntropy: [
        (labels) =>
          sparseCrossEntropy({ logits: tf.ones([1, 3]), labels }, { ignoreIndex: -100, reduction: 'mean' })[0],
        3,
        'INVALID_LABEL',
      ],
    };
    for (const [title, [op, bad, code]] of Object.entries(cases)) {
      it(`${title} fails clearly, and undoes the assignment`, () =>
        withGraph((graph) => {
          const total = tf.variable(tf.scalar(0));
          let amount;
          const step = (index) =>
            lazily(graph, () => {
              amount = tf.keep(op(tf.tensor1d([index], 'int32')).sum());
              total.assign(total.add(amount));
              total.assign(total.mul(2));
            });
          repeat(5, () => (step(1), amount.dispose()));
          const [before, { cacheHits }] = [total.arraySync(), graph.stats];
          expect(() => step(bad))
            .to.throw('single_device')
            .with.property('code', code);
          expect(() => amount.dataSync())
            .to.throw()
            .with.property('code', 'TENSOR_NOT_COMPUTED');
          amount.dispose();
          expect(total.arraySync()).to.equal(before);
          step(1);
          expect(total.arraySync()).to.equal(Math.fround(before + amount.arraySync()) * 2);
          expect(graph.stats.cacheHits).to.equal(cacheHits + 2);
          tf.dispose([total, amount]);
        }));
    }
  });

  it('runs nothing early, and plans once, while only sizes change', () =>
    withGraph((graph) => {
      expectEagerBits(graph, (round) => chain(chain(tf.ones([round + 1]))), 20);
      expect(graph.stats).to.deep.include({ graphRuns: 20, graphsCompiled: 1, earlyRuns: {} });
    }));

  it('keeps no more programs than it may', () => {
    for (const [maxGraphs, graphsCompiled] of [
      [2, 12],
      [3, 3],
    ]) {
      withGraph(
        (graph) => {
          const chains = (count) => (count === 0 ? tf.ones([2]) : chain(chains(count - 1)));
          expectEagerBits(graph, (round) => chains(1 + (round % 3)), 12);
          expect(graph.stats).to.include({ graphsCompiled });
        },
        { maxGraphs },
      );
    }
  });

  it('runs what is pending before an input moves to another backend', () =>
    withGraph((graph) => {
      const x = tf.tensor1d([1, 2, 3]);
      const y = graph.record(() => x.mul(2));
      void tf.setBackend('cpu');
      try {
        x.add(1);
      } finally {
        void tf.setBackend('tensorflow');
      }
      tf.tensor1d([100, 200, 300]).neg();
      expect(y.arraySync()).to.eql([2, 4, 6]);
    }));

  it("takes up a user's kernel that replaces one it has recorded", () =>
    withGraph((graph) => {
      const cos = () => lazily(graph, () => tf.tensor1d([0, 0]).cos()).arraySync();
      const stock = tf.getKernel('Cos', 'tensorflow');
      const register = (config) => (tf.unregisterKernel('Cos', 'tensorflow'), tf.registerKernel(config));
      expect(cos()).to.eql([1, 1]);
      register({ ...stock, kernelFunc: ({ inputs }) => inputs.x.add(inputs.x) });
      try {
        expect(cos()).to.eql([0, 0]);
      } finally {
        register(stock);
      }
    }));

  it('needs the native backend', async () => {
    await tf.setBackend('cpu');
    try {
      expect(() => new LazyGraph())
        .to.throw('fulgur setup')
        .with.property('code', 'STRATEGY_UNAVAILABLE');
    } finally {
      await tf.setBackend('tensorflow');
    }
  });
});
