// Runs saved models in tfjs without Fulgur. It reads them from standard input, and prints the titles of those that differ.
import { json } from 'node:stream/consumers';
import * as tf from '@tensorflow/tfjs';

async function agrees({ file, weights, inputs, outputs }) {
  const weightData = new Uint8Array(Buffer.from(weights, 'base64')).buffer;
  const model = await tf.loadLayersModel(tf.io.fromMemory({ ...file, weightData }));
  return [model.predict(inputs.map((x) => tf.tensor(x)))].flat().every((y, index) => {
    const expected = outputs[index];
    const isClose = (value, at) => Math.abs(value - expected[at]) <= 1e-4 * Math.max(1, Math.abs(value));
    return y.size === expected.length && y.dataSync().every(isClose);
  });
}

tf.enableProdMode();
const differing = [];
for (const saved of await json(process.stdin))
  if (!(await agrees(saved).catch(() => false))) differing.push(saved.title);
console.log(JSON.stringify(differing));
