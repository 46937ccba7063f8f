import { alias, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';

describe("the engine's shortened bookkeeping", () => {
  const shapes = fc.array(fc.integer({ min: 0, max: 3 }), { maxLength: 6 });
  const dtypes = fc.constantFrom('float32', 'int32', 'bool');

  it("makes tensors with the fields that tfjs's constructor gives", () => {
    const property = fc.property(shapes, dtypes, (shape, dtype) => {
      tf.tidy(() => {
        const made = alias(tf.zeros(shape, dtype));
        expect(made).to.deep.include({ ...new tf.Tensor(shape, dtype, made.dataId, made.id) });
        expect(Object.getPrototypeOf(made)).to.equal(tf.Tensor.prototype);
      });
    });
    fc.assert(property, { seed: 1 });
  });

  it('counts tensors, buffers and bytes, whatever the order of disposal', () => {
    const counts = () => ['numTensors', 'numDataBuffers', 'numBytes'].map((name) => tf.memory()[name]);
    const actions = fc.array(fc.tuple(fc.constantFrom('make', 'alias', 'dispose'), fc.nat(), shapes, dtypes));
    const property = fc.property(actions, (steps) => {
      const [before, live] = [counts(), []];
      for (const [action, pick, shape, dtype] of steps) {
        if (action === 'make' || live.length === 0) live.push(tf.zeros(shape, dtype));
        else if (action === 'alias') live.push(alias(live[pick % live.length]));
        else live.splice(pick % live.length, 1)[0].dispose();
        const bytes = live.reduce((sum, tensor) => sum + tensor.dataSync().byteLength, 0);
        const buffers = new Set(live.map(({ dataId }) => dataId)).size;
        expect(counts()).to.eql([before[0] + live.length, before[1] + buffers, before[2] + bytes]);
      }
      tf.dispose(live);
      expect(counts()).to.eql(before);
    });
    fc.assert(property, { seed: 2 });
  });
});
