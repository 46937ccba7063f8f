import { LazyGraph, tf } from '@fulgur/runtime';
import { expect } from 'chai';

describe('the limit on axes', () => {
  const ones = (rank) => Array(rank).fill(1);
  const makers = [(shape) => tf.tensor([1], shape), (shape) => tf.ones(shape), (shape) => tf.scalar(1).reshape(shape)];

  for (const [name, run] of Object.entries({
    'at once': (step) => step(),
    recorded: (step) => new LazyGraph().record(step),
  })) {
    it(`holds for ops that are ${name}`, () => {
      tf.tidy(() => {
        for (const make of makers)
          expect([...run(() => make(ones(250)).add(1).cos().dataSync())]).to.eql([Math.fround(Math.cos(2))]);
        expect(() => run(() => tf.tensor([1], ones(255)).cos().dataSync())).to.throw('255 axes, and the limit is 250');
        for (const make of makers)
          expect(() => run(() => make(ones(300)).cos().dataSync())).to.throw(/limit is 250|too many dim/i);
      });
    });
  }
});
