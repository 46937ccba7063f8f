import { tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { withoutOwnOps } from '../../src/own/ops.js';
import { CASES, Dice, withGradients } from './cases.js';

/** The result of `fn`, and the names of the own ops that it ran. */
export function watchingOwnOps<T>(fn: () => T): [T, string[]] {
  const backend = tf.backend();
  const [{ binding }, names] = [backend, []];
  const executeOp = (name, ...rest) => {
    if (name.startsWith('Fulgur')) names.push(name.slice('Fulgur'.length));
    return binding.executeOp(name, ...rest);
  };
  backend.binding = Object.create(binding, { executeOp: { value: executeOp } });
  try {
    return [fn(), names];
  } finally {
    backend.binding = binding;
  }
}

/** Each tensor within 2e-5 of its largest value, or of 1, with NaN in the same places. */
export function expectSameResults(actual, expected, context = '') {
  expect(
    actual.map(({ shape }) => shape),
    context,
  ).to.eql(expected.map(({ shape }) => shape));
  expected.forEach((tensor, position) => {
    const [got, wanted] = [actual[position].dataSync(), tensor.dataSync()];
    const tolerance = 2e-5 * wanted.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 1);
    const bad = wanted.findIndex((x, at) => !(Object.is(x, got[at]) || Math.abs(x - got[at]) <= tolerance));
    expect(bad, `${context} result ${position}: ${got[bad]} for ${wanted[bad]} at`).to.equal(-1);
  });
}

/** Runs a case on own ops and on TensorFlow's, and gives the values of the first run. */
export function checkCase(title: string, seed: number): Float32Array[] {
  let values;
  tf.tidy(() => {
    const [fn, inputs] = CASES[title](new Dice(seed));
    const [actual, ran] = watchingOwnOps(() => withGradients(fn, inputs));
    const [expected, ranWithout] = watchingOwnOps(() => withoutOwnOps(() => withGradients(fn, inputs)));
    const context = `${title}, seed ${seed}:`;
    expect(ran, context).to.include.members(title.split(':')[0].split(' '));
    expect(ranWithout, context).to.eql([]);
    expectSameResults(actual, expected, context);
    values = actual.map((tensor) => tensor.dataSync());
  });
  return values;
}
