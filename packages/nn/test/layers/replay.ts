// Replays what scripts/reference/nn_cases.py recorded from PyTorch.
import { readFileSync } from 'node:fs';
import { backward, nn } from '@fulgur/nn';
import { enableGrad, mapTensors, tensorsIn, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { expectValues } from '../../../../test/support/expect-values.js';

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };

/** Turns the recorded tensors in `value` into tensors. */
export function decode(value) {
  if (value === null || typeof value !== 'object') return value;
  if (Array.isArray(value)) return value.map(decode);
  if (!('$tensor' in value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, decode(item)]));
  const { buffer } = new Uint8Array(Buffer.from(value.$tensor, 'base64'));
  return tf.tensor(new ARRAYS[value.dtype](buffer), value.shape, value.dtype);
}

export const readCases = (name) => JSON.parse(readFileSync(new URL(`fixtures/${name}.json`, import.meta.url), 'utf8'));

export const weightedSum = (outputs) =>
  tf.addN(tensorsIn(outputs).map((y) => y.mul(tf.range(0, y.size).cos().reshape(y.shape)).sum()));

/** A gradient that PyTorch does not have may be missing or zero. */
export function expectTensor(name, actual, expected, tolerance = 2e-5) {
  try {
    if (!expected) return actual && expectValues(actual, new Float32Array(actual.size));
    expect(actual?.shape).to.deep.equal(expected.shape);
    expectValues(actual, expected.dataSync(), tolerance);
  } catch (error) {
    error.message = `${name}: ${error.message}`;
    throw error;
  }
}

/** Holds `module` to a recorded case: keys, outputs, gradients, and buffers after the call. */
export function replay(recorded, module = new nn[recorded.layer](...recorded.arguments)) {
  const { state, training, inputs, outputs, inputGradients, gradients, buffersAfter } = decode(recorded);
  expect(module.namedParameters().map(([name]) => name)).to.deep.equal(Object.keys(gradients));
  module.loadStateDict(state);
  module.train(training);
  const holder = Object.assign(new nn.Module(), { floats: [] });
  const given = mapTensors(inputs, (x) =>
    x.dtype === 'float32' ? holder.floats[holder.floats.push(tf.variable(x)) - 1] : x,
  );
  enableGrad(() => {
    const actual = tensorsIn(module.forward(...given));
    expect(actual).to.have.length(outputs.length);
    outputs.forEach((expected, index) => expectTensor(`output ${index}`, actual[index], expected));
    backward(weightedSum(actual));
  });
  inputGradients.forEach((expected, index) =>
    expectTensor(`input ${index}'s gradient`, holder.floats[index].grad, expected),
  );
  for (const [name, { grad }] of module.namedParameters()) expectTensor(`${name}'s gradient`, grad, gradients[name]);
  for (const [name, buffer] of module.namedBuffers()) expectTensor(name, buffer, buffersAfter[name]);
  module.dispose();
  holder.dispose();
}

/** Declares one test for each case of a fixture. */
export function replayEach(name) {
  for (const recorded of readCases(name)) {
    const shapes = recorded.inputs.flatMap((input) => (input?.shape ? `[${input.shape}]` : []));
    const call = `${recorded.layer}(${JSON.stringify(recorded.arguments).slice(1, -1)})`;
    it(`${call} on ${shapes.join(' ')}${recorded.training ? '' : ', evaluating'}`, () => replay(recorded));
  }
}
