import { expect } from 'chai';
import { Module, tf } from 'fulgur';
import { batchNormalization, dense, moduleOf, refusal, stack, isolateEachTest, valuesOf, weight } from './support.js';

const contents = (dict) => Object.entries(dict).map(([name, tensor]) => [name, valuesOf(tensor)]);

describe('Module state dicts', () => {
  isolateEachTest();

  it('takes a tied weight under any of its names, and refuses two values for it', () => {
    const part = moduleOf({ weight: tf.variable(tf.zeros([2])) });
    const net = moduleOf({ first: part, second: part, head: moduleOf({ weight: part.weight }) });
    const names = ['first.weight', 'second.weight', 'head.weight'];
    expect(net.namedParameters({ removeDuplicate: false }).map(([name]) => name)).to.eql(names);
    [...names.map((name) => [name]), names].forEach((given, index) => {
      net.loadStateDict(Object.fromEntries(given.map((name) => [name, tf.tensor([index, NaN])])));
      expect(contents(net.stateDict())).to.eql([['first.weight', [index, NaN]]]);
    });
    const untied = { 'first.weight': tf.ones([2]), 'head.weight': tf.zeros([2]) };
    expect(() => net.loadStateDict(untied)).to.throw(/Unexpected: head\.weight/);
  });

  it('carries parameters and buffers to another build, as a snapshot', () => {
    const build = () => Module.from(stack(dense({ units: 2, inputShape: [2] }), batchNormalization()));
    const [source, target] = [build(), build().freeze()];
    source.forward(tf.randomNormal([4, 2]));
    const saved = source.stateDict();
    const expected = contents(saved);
    source.forward(tf.randomNormal([4, 2]));
    expect(contents(source.stateDict())).not.to.eql(expected);
    expect(target.loadStateDict(saved)).to.eql({ missingKeys: [], unexpectedKeys: [] });
    tf.dispose(saved);
    expect(contents(target.stateDict())).to.eql(expected);
  });

  it('lists missing, unexpected and misshapen keys, and changes nothing', () => {
    const module = moduleOf({ a: weight(1), b: weight(2), c: weight(3) });
    const dict = { a: tf.tensor1d([9]), b: tf.zeros([2]), d: tf.zeros([1]) };
    const message = refusal('STATE_DICT_MISMATCH', () => module.loadStateDict(dict));
    expect(message)
      .to.include('Missing: c')
      .and.include('Unexpected: d')
      .and.include('b (float32 [2], the model has float32 [1])');
    refusal('STATE_DICT_MISMATCH', () => module.loadStateDict(dict, { strict: false }));
    refusal('INVALID_OPTION', () => module.loadStateDict({ a: dict.a, b: [1], c: dict.a }));
    const freed = tf.zeros([1]);
    freed.dispose();
    refusal('TENSOR_FREED', () => module.loadStateDict({ a: dict.a, b: dict.a, c: freed }));
    expect(valuesOf(module.a)).to.eql([1]);
  });

  it('loads what matches when not strict', () => {
    const module = moduleOf({ a: weight(1), b: weight(2) });
    const result = module.loadStateDict({ a: tf.tensor1d([9], 'int32'), d: tf.zeros([1]) }, { strict: false });
    expect(result).to.eql({ missingKeys: ['b'], unexpectedKeys: ['d'] });
    expect(module.parameters().map(valuesOf)).to.eql([[9], [2]]);
  });

  it('gives a layer its weights when it is built, and saves them until then', () => {
    const build = () => moduleOf({ rnn: tf.layers.gru({ units: 2 }), head: Module.from(dense({ units: 1 })) }).eval();
    const x = tf.randomNormal([1, 3, 2]);
    const run = (module) => valuesOf(module.head.forward(module.rnn.apply(x)));
    const [source, target] = [build(), build()];
    const expected = run(source);
    tf.tidy(() => void target.loadStateDict(source.stateDict()));
    expect(contents(target.stateDict())).to.eql(contents(source.stateDict()));
    expect(run(target)).to.eql(expected);
    expect(contents(target.stateDict())).to.eql(contents(source.stateDict()));
  });

  it('refuses, as it is built, weights that do not fit the layer', () => {
    const module = moduleOf({ head: dense({ units: 1, useBias: false }) });
    module.loadStateDict({ 'head.kernel': tf.zeros([5, 1]) });
    expect(refusal('STATE_DICT_MISMATCH', () => module.head.apply(tf.ones([1, 2])))).to.include('head.kernel');
  });

  it('refuses two variables of one name', () => {
    refusal('DUPLICATE_NAME', () => moduleOf({ a: { b: weight(1) }, 'a.b': weight(2) }).stateDict());
  });
});
