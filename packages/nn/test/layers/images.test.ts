import { backward, nn } from '@fulgur/nn';
import { enableGrad, seedEverything, tf, withBatchPeers } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { describeOnBackends } from '../../../../test/support/each-backend.js';
import { expectValues } from '../../../../test/support/expect-values.js';
import { ROUTE_NAMES, withRoutes } from '../../../runtime/src/ops/support/define.js';
import { describeNative, lazily, valuesOf, withGraph } from '../../../runtime/test/program/support.js';
import { decode, readCases, replayEach, weightedSum } from './replay.js';

const F = nn.functional;
const normal = (shape, seed = 1) => tf.randomNormal(shape, 0, 1, 'float32', seed);

/** The output, the gradients and the buffers after one training step. */
function step(module, x) {
  return enableGrad(() => {
    const y = module.forward(x);
    backward(weightedSum(y));
    return [y, ...module.parameters().map(({ grad }) => grad.clone()), ...module.buffers().map((b) => b.clone())];
  });
}

describeOnBackends("nn's layers for images against PyTorch", () => replayEach('images'));

describeNative("nn's layers for images", () => {
  it("are recorded as one program, which gives eager's bits", () => {
    for (const recorded of readCases('images').filter(({ inputs }) => !inputs[0].shape.includes(0))) {
      withGraph((graph) => {
        const { state, inputs, training } = decode(recorded);
        const run = (how) => {
          const layer = new nn[recorded.layer](...recorded.arguments).train(training);
          layer.loadStateDict(state);
          const gain = nn.parameter(inputs[0].shape, tf.ones);
          const module = Object.assign(new nn.Module(), { layer, gain, forward: (x) => layer.forward(x.mul(gain)) });
          const values = valuesOf(how(() => step(module, inputs[0])));
          module.dispose();
          return values;
        };
        const label = `${recorded.layer} ${JSON.stringify(recorded.arguments)}`;
        expect(
          run((fn) => lazily(graph, fn)),
          label,
        ).to.deep.equal(run(tf.tidy));
        expect(graph.stats, label).to.deep.include({ graphRuns: 1, earlyRuns: {} });
      });
    }
  });

  it("train a CNN on Fulgur's kernels, with no padded copy and no tensor left behind", () => {
    const net = new nn.Sequential(
      new nn.Conv2d(2, 4, 3, { padding: 1 }),
      new nn.BatchNorm2d(4),
      new nn.MaxPool2d(2),
      new nn.Conv2d(4, 4, 3, { padding: 'same', bias: false }),
      new nn.GroupNorm(2, 4),
      new nn.Flatten(),
    );
    const x = normal([2, 6, 6, 2]);
    const routes = new Set();
    withRoutes(
      ROUTE_NAMES,
      () => step(net, x),
      (op, route) => routes.add(`${op} ${route}`),
    );
    const ops = ['FusedConv2D', 'Conv2DBackpropInput', 'Conv2DBackpropFilter', 'FulgurBatchNorm', 'MaxPool'];
    expect([...routes]).to.include.members(ops.map((op) => `${op} own`));
    return tf
      .profile(() => net.forward(x))
      .then(({ kernelNames, newTensors }) => {
        expect(kernelNames).to.include('FusedConv2D').and.not.include('PadV2');
        expect(newTensors).to.equal(1);
        net.dispose();
      });
  });

  it('make ConvTranspose2d the adjoint of Conv2d', () => {
    const pair = (min, max) => fc.tuple(fc.integer({ min, max }), fc.integer({ min, max }));
    const walks = fc.record({
      stride: pair(1, 3),
      padding: pair(0, 2),
      dilation: pair(1, 2),
      groups: fc.constantFrom(1, 2, 4),
    });
    const property = fc.property(walks, pair(1, 3), pair(5, 8), (options, kernel, size) => {
      const [x, weight] = [normal([1, ...size, 4]), normal([4, 4 / options.groups, ...kernel], 2)];
      const dy = normal(F.conv2d(x, weight, undefined, options).shape, 3);
      const outputPadding = size.map((length, axis) => {
        const span = (kernel[axis] - 1) * options.dilation[axis] + 1;
        return (length + 2 * options.padding[axis] - span) % options.stride[axis];
      });
      const dx = tf.grad((input) => F.conv2d(input, weight, undefined, options))(x, dy);
      expectValues(F.convTranspose2d(dy, weight, undefined, { ...options, outputPadding }), dx.dataSync());
    });
    fc.assert(property, { seed: 1, numRuns: 25 });
  });

  it("start from PyTorch's bounds", () => {
    seedEverything(0);
    const layers = [
      new nn.Conv2d(8, 50, [2, 3], { groups: 2 }),
      new nn.ConvTranspose2d(8, 50, 2),
      new nn.Conv1d(5, 60, 3),
    ];
    [4 * 6, 50 * 4, 5 * 3].forEach((fanIn, index) => {
      for (const variable of layers[index].parameters()) {
        expect(variable.abs().max().arraySync() * Math.sqrt(fanIn)).to.be.within(0.85, 1.000001);
      }
      layers[index].dispose();
    });
  });

  it("take a training batch norm's statistics over all ranks, and an evaluating one's from its own", () => {
    // The other rank holds the same samples, so the mean is the same, and the variance's correction is not.
    const peers = { count: (own) => 2 * own, sum: (own) => own.mul(2) };
    const x = normal([1, 2, 1, 3]);
    for (const momentum of [0.1, null]) {
      const [shared, whole] = [0, 1].map(() => new nn.BatchNorm2d(3, { momentum }));
      const y = withBatchPeers(peers, () => shared.forward(x));
      expectValues(
        y,
        whole
          .forward(tf.concat([x, x]))
          .slice(0, 1)
          .dataSync(),
      );
      shared.buffers().forEach((buffer, index) => expectValues(buffer, whole.buffers()[index].dataSync()));
      for (const layer of [shared, whole]) layer.dispose();
    }
    const untracked = new nn.BatchNorm2d(3, { affine: false, trackRunningStats: false }).eval();
    const others = { ...peers, sum: (own) => own.add(5) };
    expectValues(
      withBatchPeers(others, () => untracked.forward(x)),
      untracked.forward(x).dataSync(),
    );
  });

  it('update the running statistics that the function batchNorm is given', () => {
    const [mean, variance] = [nn.buffer([1]), nn.buffer([1], tf.ones)];
    expectValues(F.batchNorm(tf.tensor([[1], [5]]), mean, variance, { training: true, momentum: 0.5 }), [-1, 1]);
    expectValues(tf.concat([mean, variance]), [1.5, 4.5]);
    tf.dispose([mean, variance]);
  });

  it('drop whole channels in Dropout2d', () => {
    seedEverything(0);
    const y = new nn.Dropout2d(0.75).forward(tf.ones([20, 2, 3, 20]));
    expectValues(y.min([1, 2]), y.max([1, 2]).dataSync(), 0);
    expect(new Set(y.dataSync())).to.deep.equal(new Set([0, 4]));
    expect(y.mean().arraySync()).to.be.closeTo(1, 0.25);
  });

  it('refuse bad arguments, and say what is wrong', () => {
    const [image, weight] = [tf.ones([2, 3, 4, 5]), tf.ones([2, 5, 3, 3])];
    for (const [call, message] of [
      [() => new nn.Conv2d(3, 4, 3, { groups: 2 }), /inChannels must be a multiple of groups/],
      [() => new nn.Conv2d(3, 4, 3, { padding: 'same', stride: 2 }), /stride must be 1 with the padding 'same'/],
      [() => new nn.Conv2d(3, 4, 3, { padding_mode: 'reflect' }), /Did you mean 'paddingMode'/],
      [() => new nn.Conv1d(3, 4, [3, 3]), /kernelSize must be/],
      [() => F.conv2d(image, tf.ones([2, 3, 1, 1])), /3 channels on its last axis.*Channels come last/],
      [() => F.conv2d(image, weight, undefined, { dilation: 2 }), /a window of 5 does not fit an axis of 3/],
      [() => F.conv2d(image, weight, undefined, { padding: 3, paddingMode: 'reflect' }), /by 2 at most/],
      [() => F.conv2d(image.toInt(), weight), /must be float32/],
      [() => new nn.ConvTranspose2d(3, 4, 3, { outputPadding: 1 }), /outputPadding must be below the stride/],
      [
        () => new nn.BatchNorm1d(5, { affine: false, trackRunningStats: false }).forward(image),
        /\[batch, channels\] or/,
      ],
      [() => F.batchNorm(tf.ones([1, 5]), undefined, undefined, { training: true }), /dropLast/],
      [() => F.batchNorm(image, tf.ones([5]), tf.ones([5]), { training: true }), /runningMean must be a variable/],
      [() => new nn.GroupNorm(2, 5), /numChannels must be a multiple/],
      [() => new nn.MaxPool2d(2, { padding: 2 }), /at most half/],
      [() => new nn.MaxPool2d(2, { returnIndices: true }), /no option 'returnIndices'/],
      [() => F.avgPool2d(image, 4), /a window of 4 does not fit/],
      [() => new nn.Upsample({ size: 2, scaleFactor: 2 }), /size must be given if, and only if/],
      [() => new nn.Upsample({ size: 2, alignCorners: true }), /false in the mode 'nearest'/],
      [() => F.interpolate(image, { size: 2, mode: 'linear' }), /\[batch, length, channels\]/],
      [() => new nn.Flatten().forward(tf.ones([2, 3, 4])), /two orders.*channelsLast/],
    ]) {
      expect(call).to.throw(message).with.property('name', 'FulgurError');
    }
  });
});
