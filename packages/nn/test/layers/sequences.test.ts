import { nn } from '@fulgur/nn';
import { seedEverything, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { describeOnBackends } from '../../../../test/support/each-backend.js';
import { expectValues } from '../../../../test/support/expect-values.js';
import { readCases, replay } from './replay.js';

function build({ layer, arguments: args, stack, dropped }) {
  if (stack) return new nn[layer](() => new nn[`${layer}Layer`](...args), stack, { norm: new nn.LayerNorm(4) });
  const module = new nn[layer](...args);
  if (dropped) module[dropped].p = 1;
  return module;
}

describeOnBackends("nn's layers for sequences", () => {
  readCases('sequences').forEach((recorded, index) =>
    it(`match PyTorch: ${index}, ${recorded.layer}(${JSON.stringify(recorded.arguments).slice(1, -1)})`, () =>
      replay(recorded, build(recorded))),
  );

  it('give a padded sequence what they give it alone, whatever the padding holds', () => {
    seedEverything(0);
    const lengths = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 3 });
    const property = fc.property(fc.constantFrom(nn.LSTM, nn.GRU), lengths, (Layer, sizes) => {
      const layer = new Layer(2, 3, { numLayers: 2, bidirectional: true, batchFirst: true });
      const rows = sizes.map((size) => tf.randomNormal([size, 2]));
      const padded = tf.stack(rows.map((row) => tf.concat([row, tf.fill([5 - row.shape[0], 2], NaN)])));
      const [output] = layer.forward(padded, { lengths: sizes });
      rows.forEach((row, index) =>
        expectValues(output.slice([index, 0], [1, sizes[index]]), layer.forward(row)[0].dataSync()),
      );
      layer.dispose();
    });
    fc.assert(property, { seed: 1, numRuns: 8 });
  });

  it('refuse bad arguments, and say what is wrong', () => {
    const x = tf.ones([2, 3, 4]);
    const [attention, lstm] = [new nn.MultiheadAttention(4, 2), new nn.LSTM(4, 2)];
    const shared = new nn.TransformerEncoderLayer(4, 2, { dimFeedforward: 2 });
    for (const [call, message] of [
      [() => new nn.MultiheadAttention(4, 3), /a divisor of the width, 4/],
      [() => new nn.MultiheadAttention(4, 2, { addBiasKv: true }), /does not support PyTorch's addBiasKv/],
      [() => attention.forward(x, x, x, tf.ones([3, 2], 'bool')), /an object that names each/],
      [() => attention.forward(x, x, x, { keyPaddingMask: tf.ones([2, 3], 'bool') }), /keyPaddingMask/],
      [() => lstm.forward(x, { lengths: [1, 2, 3] }), /an integer from 0 to 2/],
      [() => lstm.forward(tf.ones([2, 3, 5])), /\[steps, batch, 4\]/],
      [() => new nn.TransformerEncoder(shared, 2), /a function that makes a new layer/],
      [() => new nn.TransformerEncoder(() => shared, 2), /one layer twice/],
    ]) {
      expect(call).to.throw(message).with.property('name', 'FulgurError');
    }
    for (const module of [attention, lstm, shared]) module.dispose();
  });
});
