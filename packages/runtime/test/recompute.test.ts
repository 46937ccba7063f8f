import { expect } from 'chai';
import { autocast, backward, checkpoint, enableGrad, getRandomState, nn, seedEverything, tf } from 'fulgur';
import { describeNative, lazily, valuesOf, withGraph } from './program/support.js';

const plain = (fn, ...args) => fn(...args);

const makeBlock = () =>
  new nn.Sequential(
    new nn.Linear(4, 4),
    new nn.BatchNorm1d(4),
    new nn.Dropout(0.3),
    new nn.TransformerEncoderLayer(4, 2, { dimFeedforward: 8 }),
    tf.layers.dense({ units: 4, inputShape: [4], activation: 'tanh' }),
    tf.layers.dropout({ rate: 0.2 }),
  );

/** The gradients, buffers and random state after a step whose forward pass is `through(blocks, x)`. */
function afterStep(through, how = tf.tidy) {
  seedEverything(3);
  const net = Object.assign(new nn.Module(), { blocks: tf.tidy(() => [makeBlock(), makeBlock()]) });
  net.parameters();
  const step = () =>
    enableGrad(() => {
      backward(
        through(net.blocks, tf.randomNormal([6, 4]))
          .square()
          .sum(),
      );
      return [...net.parameters().map(({ grad }) => grad.clone()), ...net.buffers().map((buffer) => buffer.clone())];
    });
  const values = [...valuesOf(how(step)), getRandomState()];
  net.dispose();
  return values;
}

const USES = {
  'in a chain': (wrap) => (blocks, x) => blocks.reduce((y, block) => wrap((input) => block.forward(input), y), x),
  'on tensors that it closes over, which their scope frees': (wrap) => (blocks, x) =>
    tf.tidy(() => {
      const [hidden, gate] = [blocks[0].forward(x), x.sigmoid()];
      return wrap(() => blocks[1].forward(hidden).mul(gate)).add(wrap(() => hidden.mul(gate).tanh()));
    }),
  'with several results': (wrap) => (blocks, x) => {
    const { first, second } = wrap(() => ({ first: blocks[0].forward(x), second: blocks[1].forward(x) }));
    return first.mul(second);
  },
  nested: (wrap) => (blocks, x) => wrap(() => blocks[1].forward(wrap(() => blocks[0].forward(x)))),
  'on one block twice': (wrap) => (blocks, x) =>
    blocks[1].forward([0, 1].reduce((y) => wrap(() => blocks[0].forward(y)), x)),
  'under autocast': (wrap) => (blocks, x) => autocast('bfloat16', () => USES['in a chain'](wrap)(blocks, x)),
  'under a gradient penalty': (wrap) => (blocks, x) =>
    tf.grad((input) => USES['in a chain'](wrap)(blocks, input).square().sum())(x),
};

describeNative('checkpoint', () => {
  for (const [title, use] of Object.entries(USES)) {
    it(`changes no bit ${title}, eagerly or in a program`, () =>
      withGraph((graph) => {
        const expected = afterStep(use(plain));
        expect(afterStep(use(checkpoint))).to.deep.equal(expected);
        expect(afterStep(use(checkpoint), (step) => lazily(graph, step))).to.deep.equal(expected);
      }));
  }

  it('holds only its input until the backward pass, and nothing if none comes', () =>
    withGraph(() => {
      const weight = tf.variable(tf.ones([1000]));
      const chain = (x) => Array.from({ length: 10 }).reduce((y) => y.tanh(), x);
      const buffersHeld = (wrap) =>
        enableGrad(() => {
          const before = tf.memory().numDataBuffers;
          tf.tidy(() => wrap(chain, weight.sin()));
          return tf.memory().numDataBuffers - before;
        });
      expect([buffersHeld(plain), buffersHeld(checkpoint)]).to.deep.equal([10, 2]);
      weight.dispose();
    }));

  it('refuses a function that runs other ops the second time', () =>
    withGraph(() => {
      const net = new nn.Sequential(new nn.Linear(2, 2), new nn.Dropout());
      const step = () => {
        const y = checkpoint(() => net.forward(tf.ones([3, 2])));
        net.eval();
        backward(y.sum());
      };
      expect(() => enableGrad(step))
        .to.throw()
        .with.property('code', 'RECOMPUTATION_DIFFERS');
      net.dispose();
    }));
});
