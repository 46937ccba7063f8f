// Files that cross between Fulgur, plain tfjs and the converter of Keras models.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { expectValues } from '../../../../test/support/expect-values.js';
import { CASES, inputsOf, load } from './keras-cases.js';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));

describe("a file from tensorflowjs's converter", () => {
  const files = JSON.parse(gunzipSync(readFileSync(here('fixtures/converted.json.gz'))).toString());
  for (const { title, json, weights, inputs, outputs } of files) {
    it(`gives Keras's outputs: ${title}`, async () => {
      const weightSpecs = json.weightsManifest.flatMap((group) => group.weights);
      const weightData = new Uint8Array(Buffer.from(weights, 'base64')).buffer;
      const model = await tf.loadLayersModel(tf.io.fromMemory({ ...json, weightSpecs, weightData }));
      tf.tidy(() => expectValues(model.predict(inputs.map((x) => tf.tensor(x))), outputs, 1e-4));
      model.dispose();
    });
  }
});

describe('model.save', () => {
  const { emitWarning } = process;
  after(() => (process.emitWarning = emitWarning));

  it('warns of every recorded model that plain tfjs refuses or computes otherwise', async () => {
    const unwarned = [];
    for (const [title, recorded] of Object.entries(CASES)) {
      const model = await load(recorded);
      // A warning is raised once for each text.
      model.name = title;
      let [warned, file] = [false, undefined];
      process.emitWarning = () => (warned = true);
      await model.save(tf.io.withSaveHandler(async (saved) => void (file = saved)));
      tf.tidy(() => {
        if (warned) return;
        const xs = inputsOf(recorded);
        const outputs = [model.predict(xs)].flat().map((y) => [...y.dataSync()]);
        const weights = Buffer.from(file.weightData).toString('base64');
        unwarned.push({ title, file, weights, inputs: xs.map((x) => x.arraySync()), outputs });
      });
      tf.dispose(model.getWeights());
    }
    expect(unwarned.length).to.be.above(200);
    const printed = execFileSync(process.execPath, [here('plain-tfjs.mjs')], {
      input: JSON.stringify(unwarned),
      stdio: 'pipe',
    });
    expect(JSON.parse(printed.toString())).to.deep.equal([]);
  });
});
