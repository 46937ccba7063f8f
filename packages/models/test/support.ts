// Rebuilds what scripts/reference/models.py recorded, as folders of files.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect } from 'chai';
import { backward, enableGrad, saveSafetensors, tf } from 'fulgur';
import * as models from 'fulgur/models';
import { decode, expectTensor, weightedSum } from '../../nn/test/layers/replay.js';

export { forbidLeaks } from '../../nn/test/data/support.js';

export const readFixture = (name) =>
  JSON.parse(gunzipSync(readFileSync(new URL(`fixtures/${name}.json.gz`, import.meta.url))).toString());

export const RECORDED = readFixture('models');
export const recordedAs = (title) => RECORDED.architectures.find((each) => each.title === title);

export function valuesOf(name, shape, position) {
  const [size, offset] = [tf.util.sizeFromShape(shape), Number(/(weight|running_var)$/.test(name))];
  const scaled = (value) => (shape.length > 1 ? (value * 1.5) / Math.sqrt(size / shape[0]) : value * 0.2 + offset);
  const values = Array.from({ length: size }, (_, at) => scaled(Math.sin(at * at + position)));
  return tf.tensor(values, shape, name.endsWith('num_batches_tracked') ? 'int32' : 'float32');
}

export const weightsOf = ({ weights }) =>
  Object.fromEntries(weights.map(([name, shape], position) => [name, valuesOf(name, shape, position)]));

export function writeFiles(folder, files) {
  mkdirSync(folder, { recursive: true });
  for (const [name, contents] of Object.entries(files))
    writeFileSync(join(folder, name), typeof contents === 'string' ? contents : JSON.stringify(contents));
  return folder;
}

/** `prefix` is `'adapter_'` for an adapter's files. */
export async function writeModel(folder, recorded, { prefix = '', weights = weightsOf(recorded) } = {}) {
  await saveSafetensors(weights, join(folder, `${prefix}model.safetensors`));
  tf.dispose(weights);
  return writeFiles(folder, { [`${prefix}config.json`]: recorded.config });
}

export const loadRecorded = async (folder, recorded, options) =>
  models[recorded.auto].fromPretrained(await writeModel(folder, recorded), options);

export function expectOutputs(model, recorded) {
  tf.tidy(() => {
    const { inputs, outputs } = decode(recorded);
    const actual = model.forward(inputs);
    for (const [name, expected] of Object.entries(outputs)) expectTensor(name, actual[name], expected, 1e-4);
  });
}

export function expectGradients(model, recorded) {
  model.zeroGrad();
  enableGrad(() => {
    const outputs = model.forward(decode(recorded.inputs));
    backward(outputs.loss ?? weightedSum(outputs));
  });
  const actual = new Map(
    model.namedParameters().flatMap(([name, { grad }]) => (grad ? [[name, grad.dataSync()]] : [])),
  );
  const expected = Object.entries(recorded.gradients);
  expect([...actual.keys()]).to.have.members(expected.map(([name]) => name));
  const largest = Math.max(...expected.map(([, [norm]]) => norm));
  for (const [name, [norm, product]] of expected) {
    // The second term is for gradients that are zero but for rounding, as that of a key's bias.
    const [values, tolerance] = [actual.get(name), 1e-4 * norm + 2e-6 * largest];
    expect(Math.hypot(...values), `the norm of ${name}'s gradient`).to.be.closeTo(norm, tolerance);
    expect(
      values.reduce((sum, value, at) => sum + value * Math.cos(at), 0),
      `${name}'s gradient`,
    ).to.be.closeTo(product, tolerance);
  }
}
