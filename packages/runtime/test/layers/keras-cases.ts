// The models that scripts/reference/keras_layers.py recorded from Keras.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { tf } from '@fulgur/runtime';

export interface Case {
  topology: object;
  training: boolean;
  inputs: { shape?: number[]; values?: number[][] }[];
  weights: { name: string; shape: number[] }[];
  outputs: { shape: number[]; values: number[] }[];
  gradients: number[][];
}

export const TEXT = gunzipSync(readFileSync(new URL('fixtures/keras.json.gz', import.meta.url))).toString();
export const CASES: Record<string, Case> = JSON.parse(TEXT);

const wave = (shape: number[], position: number) =>
  Float32Array.from({ length: tf.util.sizeFromShape(shape) }, (_, i) => Math.sin(i * i + position));

export const valuesOf = ({ weights }: Case) =>
  weights.map(({ name, shape }, i) =>
    wave(shape, 10 + i).map((value) => (name.includes('variance') ? value ** 2 : value)),
  );

export function load(recorded: Case): Promise<tf.LayersModel> {
  return tf.loadLayersModel(
    tf.io.fromMemory({
      modelTopology: recorded.topology,
      weightSpecs: recorded.weights.map((spec) => ({ ...spec, dtype: 'float32' })),
      weightData: Float32Array.from(valuesOf(recorded).flatMap((values) => [...values])).buffer,
    }),
  );
}

export const inputsOf = ({ inputs }: Case) =>
  inputs.map(({ shape, values }, i) => (shape ? tf.tensor(wave(shape, 1 + i), shape) : tf.tensor(values)));
