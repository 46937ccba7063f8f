import { requiresGrad } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { Accuracy, enableGrad, F1Score, MeanMetric, Metric, tf } from 'fulgur';
import { forbidLeaks, liveTensors } from '../data/support.js';
import { countReads } from '../../../../test/support/count-reads.js';

class Summary extends Metric {
  constructor() {
    super();
    this.addState('count', { default: 0, distReduceFx: 'sum' });
    this.addState('total', { default: 0, distReduceFx: 'sum' });
    this.addState('least', { default: Infinity, distReduceFx: 'min' });
    tf.tidy(() => this.addState('most', { default: tf.scalar(-Infinity), distReduceFx: 'max' }));
    this.addState('all', { default: [], distReduceFx: 'cat' });
  }
  update(values) {
    this.count += values.size;
    this.total = tf.add(this.total, values.sum());
    this.least = tf.minimum(this.least, values.min());
    this.most = this.most.maximum(values.max());
    this.all.push(values);
  }
  compute() {
    return [this.count, ...[this.total, this.least, this.most, tf.concat(this.all)].map((t) => t.arraySync())];
  }
}

const summaryOf = (values) => [
  values.length,
  values.reduce((a, b) => a + b),
  Math.min(...values),
  Math.max(...values),
  values,
];
const give = (metric, ...inputs) => tf.tidy(() => metric.update(...inputs.map((values) => tf.tensor(values))));
const BATCHES = fc.array(fc.array(fc.integer({ min: -99, max: 99 }), { minLength: 1, maxLength: 3 }), {
  minLength: 1,
  maxLength: 4,
});

describe('Metric', () => {
  forbidLeaks();

  it("holds a tensor that update writes over an earlier one in a 'cat' state", () => {
    class Swapping extends Summary {
      update(values) {
        if (this.all.length === 2) this.all[0] = values.neg();
        super.update(values);
      }
    }
    const swapping = new Swapping();
    for (const values of [[1], [2], [3], [4]]) give(swapping, values);
    expect(swapping.compute().at(-1)).to.eql([-3, 2, 3, 4]);
    swapping.reset();
  });

  it('accumulates across scopes, parking and state dicts, and gives the latest batch alone', () => {
    const property = fc.property(
      BATCHES,
      fc.infiniteStream(fc.constantFrom('go on', 'park', 'reload')),
      (batches, actions) => {
        const before = liveTensors();
        let metric = new Summary();
        for (const batch of batches) {
          give(metric, batch);
          expect(metric.computeLatest()).to.eql(summaryOf(batch));
          const action = actions.next().value;
          if (action === 'go on') continue;
          metric.park();
          expect(liveTensors()).to.equal(before);
          const parked = metric;
          if (action === 'reload') tf.tidy(() => (metric = new Summary()).loadStateDict(parked.stateDict()));
        }
        expect(metric.hasUpdates).to.equal(true);
        expect(metric.compute()).to.eql(summaryOf(batches.flat()));
        metric.reset();
        expect([metric.hasUpdates, metric.computeLatest(), liveTensors()]).to.eql([false, undefined, before]);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 30 });
  });

  it('merges the states of ranks, idle ones included, and keeps its own', () => {
    const property = fc.property(BATCHES, (batches) => {
      const ranks = [...batches, undefined].map(() => new Summary());
      batches.forEach((batch, rank) => give(ranks[rank], batch));
      for (const rank of [ranks[0], ranks.at(-1)]) {
        expect(tf.tidy(() => rank.computeMerged(ranks.map((other) => other.stateDict())))).to.eql(
          summaryOf(batches.flat()),
        );
      }
      expect(ranks[0].compute()).to.eql(summaryOf(batches[0]));
      for (const rank of ranks) rank.reset();
    });
    fc.assert(property, { seed: 1, numRuns: 20 });
  });

  it("averages a 'mean' state over the ranks that were updated, and may compute a tensor", () => {
    class Last extends Metric {
      constructor() {
        super();
        this.addState('last', { default: 0, distReduceFx: 'mean' });
      }
      update(value) {
        this.last = value;
      }
      compute() {
        return this.last;
      }
    }
    const ranks = [new Last(), new Last(), new Last()];
    give(ranks[0], 1);
    give(ranks[1], 4);
    expect(tf.tidy(() => ranks[0].computeMerged(ranks.map((rank) => rank.stateDict())).arraySync())).to.equal(2.5);
    for (const rank of ranks) rank.reset();
  });

  it('is never taped, and reads nothing back in update', () => {
    const [summary, f1, mean] = [
      new Summary(),
      new F1Score({ average: 'macro', topK: 2, ignoreIndex: -1 }),
      new MeanMetric(),
    ];
    const weight = tf.tidy(() => tf.variable(tf.ones([2, 3])));
    const counter = countReads();
    try {
      enableGrad(() => {
        summary.update(weight.mul(2));
        f1.update(weight, tf.tensor([0, 1]));
        mean.update(weight);
        expect([summary.total, ...summary.all].map(requiresGrad)).to.eql([false, false]);
      });
      expect(counter.reads).to.equal(0);
      expect(mean.compute()).to.equal(1);
      expect(counter.reads).to.equal(1);
    } finally {
      counter.stop();
      for (const metric of [summary, f1, mean]) metric.reset();
      weight.dispose();
    }
  });

  it('takes in the metrics in its fields', () => {
    class ErrorRate extends Metric {
      accuracy = new Accuracy();
      update(preds, target) {
        this.accuracy.update(preds, target);
      }
      compute() {
        return 1 - this.accuracy.compute();
      }
    }
    const [metric, copy] = [new ErrorRate(), new ErrorRate()];
    give(metric, [1, 1, 1], [1, 1, 1]);
    expect(tf.tidy(() => metric.forward(tf.tensor([0]), tf.tensor([1])))).to.equal(1);
    tf.tidy(() => copy.loadStateDict(metric.stateDict()));
    expect(copy.compute()).to.equal(0.25);
    metric.reset();
    copy.park();
  });

  it('works with state in ordinary fields', () => {
    class Counter extends Metric {
      count = 0;
      update() {
        this.count++;
      }
      compute() {
        return this.count;
      }
      reset() {
        this.count = 0;
      }
    }
    const counter = new Counter();
    expect([counter.forward(), counter.compute(), counter.hasUpdates]).to.eql([1, 1, true]);
    counter.reset();
    expect([counter.compute(), counter.hasUpdates]).to.eql([0, false]);
  });

  it('refuses misuse, and keeps its state', () => {
    const metric = new Summary();
    give(metric, [1]);
    expect(() => metric.loadStateDict(new MeanMetric().stateDict())).to.throw('[sums] does not fit');
    expect(() => (metric.total = 'text')).to.throw("the state 'total' must be a number or a tensor");
    expect(() => metric.addState('reset', { default: 0, distReduceFx: 'sum' })).to.throw("'reset'");
    expect(() => metric.addState('list', { default: 0, distReduceFx: 'cat' })).to.throw('an array');
    expect(metric.compute()).to.eql(summaryOf([1]));
    metric.reset();
    class Late extends Summary {
      async update() {}
    }
    expect(() => new Late().update())
      .to.throw('Late.update')
      .with.property('code', 'ASYNC_NOT_ALLOWED');
    expect(() => new (class Empty extends Metric {})()).to.throw('Empty must define update()');
  });

  describe('MeanMetric', () => {
    it('weights numbers and tensors', () => {
      const mean = new MeanMetric();
      expect(mean.compute()).to.eql(NaN);
      mean.update(1, 2);
      give(
        mean,
        [
          [2, 4],
          [6, 8],
        ],
        [1, 2],
      );
      expect(mean.compute()).to.equal(34 / 8);
      expect(() => give(mean, [1, 2], [1, 2, 3])).to.throw('does not broadcast');
      mean.reset();
    });

    it('does not drift once its weight has passed 2^24, and keeps an infinity', () => {
      const mean = new MeanMetric();
      mean.update(0, 2 ** 24);
      for (let count = 0; count < 500; count++) mean.update(1000);
      expect(mean.compute()).to.equal(5e5 / (2 ** 24 + 500));
      for (const value of [Infinity, 1]) mean.update(value);
      expect(mean.compute()).to.equal(Infinity);
      mean.reset();
    });

    it('continues and merges the single row of sums that older checkpoints hold', () => {
      const mean = new MeanMetric();
      tf.tidy(() => {
        const older = { updateCount: 1, states: { sums: tf.tensor([6, 2, 0]) } };
        mean.loadStateDict(older);
        expect(mean.compute()).to.equal(3);
        mean.update(9);
        expect([mean.compute(), mean.computeMerged([older, mean.stateDict()])]).to.eql([5, 21 / 5]);
      });
      mean.reset();
    });

    it('treats NaN as asked', () => {
      const meanWith = (nanStrategy) => {
        const mean = new MeanMetric({ nanStrategy });
        give(mean, [1, NaN, 3]);
        try {
          return mean.compute();
        } finally {
          mean.reset();
        }
      };
      expect([meanWith('ignore'), meanWith('disable')]).to.eql([2, NaN]);
      expect(() => meanWith('error')).to.throw('1 NaN');
    });
  });
});
