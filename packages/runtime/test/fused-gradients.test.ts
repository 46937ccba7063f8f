import fc from 'fast-check';
import { tf } from '@fulgur/runtime';
import { describeOnBackends } from '../../../test/support/each-backend.js';
import { checkGradients } from '../../../test/support/finite-differences.js';
import { attention } from '../src/ops/attention.js';
import { sparseCrossEntropy } from '../src/ops/cross-entropy.js';
import { exactGelu, tanhGelu } from '../src/ops/gelu.js';
import { layerNormalize } from '../src/ops/layer-norm.js';
import { batchNormInference, batchNormTraining } from '../src/ops/batch-norm.js';

/** Each takes a shape of rank 2 to 4, a source of tensors and a number to vary options by. */
const CASES = {
  'cross-entropy': (shape, draw, choice) => {
    const classes = shape.at(-1);
    const rows = shape.slice(0, -1);
    const labels = tf.range(0, tf.util.sizeFromShape(rows)).mod(classes).toInt().reshape(rows);
    const weight = choice % 2 ? draw([classes]).abs().add(0.5) : undefined;
    const attrs = { ignoreIndex: 1, reduction: ['mean', 'sum', 'none'][choice % 3] };
    return [(logits) => sparseCrossEntropy({ logits, labels, weight }, attrs)[0], [draw(shape)]];
  },
  GELU: (shape, draw, choice) => [choice % 2 ? exactGelu : tanhGelu, [draw(shape)]],
  attention: (shape, draw, choice) => {
    const [batch, [queries, width], keys] = [shape.slice(0, -2), shape.slice(-2), 1 + (choice % 3)];
    const seed = tf.tensor1d([choice, queries], 'int32');
    const attrs = { scale: 0.7, isCausal: choice % 2 === 0, rate: 0.3 };
    return [
      (query, key, value, bias) => attention({ query, key, value, bias, seed }, attrs),
      [shape, [...batch, keys, width], [...batch, keys, 2], [keys]].map(draw),
    ];
  },
  'layer norm': (shape, draw, choice) => {
    const axes = 1 + (choice % 2);
    return [
      (x, scale, offset) => layerNormalize({ x, scale, offset }, { axes, epsilon: 0.1, isRms: choice % 3 === 0 })[0],
      [shape, shape.slice(-axes), shape.slice(-axes)].map(draw),
    ];
  },
  'batch norm in training': batchNormCase(batchNormTraining),
  'batch norm in inference': batchNormCase(batchNormInference),
};

function batchNormCase(kernel) {
  return (shape, draw, choice) => {
    const axis = choice % shape.length;
    const channels = [shape[axis]];
    const moving = { movingMean: draw(channels), movingVariance: draw(channels).abs() };
    return [
      (x, scale, offset) => kernel({ x, scale, offset, ...moving }, { axis, epsilon: 0.1, momentum: 0.9 })[0],
      [shape, channels, channels].map(draw),
    ];
  };
}

describeOnBackends('fused kernels against finite differences, to second order', () => {
  const shapes = fc.array(fc.integer({ min: 1, max: 3 }), { minLength: 2, maxLength: 4 });
  for (const [name, makeCase] of Object.entries(CASES)) {
    it(name, () => {
      const property = fc.property(shapes, fc.nat(1000), (shape, choice) => {
        let seed = choice;
        const draw = (drawn) => tf.randomNormal(drawn, 0, 1, 'float32', ++seed);
        checkGradients(...makeCase(shape, draw, choice), { seed });
      });
      fc.assert(property, { seed: 1, numRuns: 8 });
    });
  }
});
