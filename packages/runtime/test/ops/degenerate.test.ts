import { tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { describeNative, expectEagerBits, withGraph } from '../program/support.js';

/** Each has the number of its spatial axes, and the depth that it gives for a filter of [..., 4, 2]. */
const CONVOLUTIONS = {
  conv1d: [(x, filter) => tf.conv1d(x, filter, 1, 'valid'), 1, 2],
  conv2d: [(x, filter) => tf.conv2d(x, filter, 1, 'valid'), 2, 2],
  'fused.conv2d': [(x, filter) => tf.fused.conv2d({ x, filter, strides: 1, pad: 'valid', activation: 'relu' }), 2, 2],
  depthwiseConv2d: [(x, filter) => tf.depthwiseConv2d(x, filter, 1, 'valid'), 2, 8],
  conv3d: [(x, filter) => tf.conv3d(x, filter, 1, 'valid'), 3, 2],
};

describeNative('a convolution with nothing to compute', () => {
  for (const [name, [convolve, axes, depth]] of Object.entries(CONVOLUTIONS)) {
    const sides = (side) => Array(axes).fill(side);
    const filter = () => tf.ones([...sides(3), 4, 2]);

    it(`${name} refuses an input smaller than its kernel`, () =>
      tf.tidy(() => {
        expect(() => convolve(tf.ones([2, ...sides(2), 4]), filter()))
          .to.throw('does not fit')
          .with.property('code', 'INVALID_SHAPE');
      }));

    it(`${name} gives an empty batch the right shape, and its filter a gradient of zero`, () =>
      withGraph((graph) => {
        const x = tf.ones([0, ...sides(5), 4]);
        const run = () => [convolve(x, filter()), tf.grad((weights) => convolve(x, weights).sum())(filter())];
        const [y, gradient] = run();
        expect(y.shape).to.eql([0, ...sides(3), depth]);
        expect(gradient.arraySync()).to.eql(tf.zerosLike(filter()).arraySync());
        expectEagerBits(graph, run);
      }));
  }
});
