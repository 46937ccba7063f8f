import { expect } from 'chai';

import { adamUpdate, scoped, tf } from '../src/index.js';
import { withRoutes } from '../src/ops/support/define.js';

describe("Adam's kernel on a large parameter, without own ops", () => {
  const wave = (frequency) => tf.range(0, 40_000).mul(frequency).sin().reshape([200, 200]);

  function inputsWith(extra) {
    const numbers = { lr: 0.01, eps: 1e-8, oneMinusBeta1: 0.125, oneMinusBeta2: 2 ** -10, ...extra };
    const scalars = Object.fromEntries(Object.entries(numbers).map(([name, value]) => [name, tf.scalar(value)]));
    return { param: wave(1), grad: wave(2), expAvg: wave(3), expAvgSq: wave(4).square(), ...scalars };
  }

  function run(inputs, maximize) {
    let route;
    const update = () => adamUpdate(inputs, { maximize });
    const results = withRoutes(['resources', 'tensorflow'], update, (_, taken) => (route = taken));
    return { route, results };
  }

  for (const [extra, maximize] of [
    [{}, false],
    [{ weightDecay: 0.1 }, true],
    [{ shrink: 0.9 }, false],
  ]) {
    it(`is fused, with the values of the elementwise route, given ${JSON.stringify(extra)}`, function () {
      if (tf.getBackend() !== 'tensorflow') this.skip();
      scoped(() => {
        const inputs = inputsWith(extra);
        const eager = run(inputs, maximize);
        const elementwise = withRoutes(['tensorflow'], () => adamUpdate(inputs, { maximize }));
        expect(eager.route).to.equal('resources');
        const gaps = eager.results.map((result, i) => result.sub(elementwise[i]).abs().max().dataSync()[0]);
        expect(gaps).to.have.length(3);
        // Builds of TensorFlow that contract a product and a sum into one instruction may differ in the last bit.
        for (const gap of gaps) expect(gap).to.be.below(1e-6);
      });
    });
  }

  it('leaves its inputs, and its earlier results, unchanged', () => {
    scoped(() => {
      const inputs = inputsWith({});
      const [param, expAvg, expAvgSq] = run(inputs, false).results;
      const read = () => [param, expAvg, expAvgSq].map((tensor) => tensor.sum().dataSync()[0]);
      const before = read();
      run({ ...inputs, param, expAvg, expAvgSq }, false);
      expect(read()).to.deep.equal(before);
      for (const [name, fresh] of Object.entries(inputsWith({}))) {
        expect(inputs[name].equal(fresh).all().dataSync()[0], name).to.equal(1);
      }
    });
  });
});
