// `loadLayersModel`, with what has to be read from a Keras 3 file before tfjs has put it in camel case.
import * as tf from '@tensorflow/tfjs';
import { isPlainObject } from '../../engine/containers.js';
import { internalsOf, isLayer, isModel, type Layer } from './internals.js';
import { layerFields } from './structure.js';

interface Entry {
  class_name: string;
  config: { name?: string; layers?: Entry[] } & Record<string, unknown>;
}

/** tfjs leaves a string as it is only under the key `name`, and would take `Conv_1` for `Conv1`. */
const withExactSources = (topology: unknown): object =>
  JSON.parse(JSON.stringify(topology), (_, value: unknown) =>
    isPlainObject(value) && Array.isArray(value.keras_history)
      ? { ...value, name: value.keras_history[0] as string }
      : value,
  ) as object;

/** As Keras spells it, which makes `p_re_lu` of `PReLU`. */
const snake = (name: string): string => name.replace(/(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])/g, '_').toLowerCase();

/** `dense`, `dense_1` and so on. */
function keysOf(classNames: string[]): string[] {
  const counts = new Map<string, number>();
  return classNames.map(snake).map((key) => {
    const earlier = counts.get(key) ?? 0;
    counts.set(key, earlier + 1);
    return earlier === 0 ? key : `${key}_${earlier}`;
  });
}

/** A `.keras` file names a weight by classes and positions, as in `layers/dense_1/vars/0`. Gives each its name here. */
function* archiveNames(layer: Layer, entry: Entry | undefined, path: string): Generator<[string, string]> {
  const { _trainableWeights, _nonTrainableWeights } = internalsOf(layer);
  for (const [index, { originalName }] of [..._trainableWeights, ..._nonTrainableWeights].entries())
    yield [`${path}vars/${index}`, originalName];
  if (isModel(layer)) {
    const entries = entry?.config.layers ?? [];
    const byName = new Map(layer.layers.map((child) => [child.name, child]));
    for (const [index, key] of keysOf(entries.map(({ class_name }) => class_name)).entries()) {
      const child = byName.get(entries[index]!.config.name!);
      if (child) yield* archiveNames(child, entries[index], `${path}layers/${key}/`);
    }
    return;
  }
  for (const [field, value] of layerFields(layer)) {
    const key = snake(field);
    if (isLayer(value)) yield* archiveNames(value, entry?.config[key] as Entry | undefined, `${path}${key}/`);
    if (!Array.isArray(value) || !value.every(isLayer)) continue;
    for (const [index, item] of keysOf(value.map((child) => child.getClassName())).entries())
      yield* archiveNames(value[index]!, undefined, `${path}${key}/${item}/`);
  }
}

const isFromArchive = ({ name }: tf.io.WeightsManifestEntry): boolean => /^layers\/.*\/vars\/\d+$/.test(name);

function loadArchiveWeights(model: tf.LayersModel, file: tf.io.ModelArtifacts, strict: boolean): void {
  const topology = file.modelTopology as Entry & { model_config?: Entry };
  const names = new Map(archiveNames(model, topology.model_config ?? topology, ''));
  tf.tidy(() => {
    // The rest is the state of the optimizer and the metrics.
    const weights = Object.entries(tf.io.decodeWeights(file.weightData!, file.weightSpecs!)).filter(([name]) =>
      name.startsWith('layers/'),
    );
    model.loadWeights(Object.fromEntries(weights.map(([name, value]) => [names.get(name) ?? name, value])), strict);
  });
}

/** Loads a model in tfjs's `model.json` format, also one that was converted from Keras 2 or 3. */
export async function loadLayersModel(
  source: string | tf.io.IOHandler,
  options?: tf.io.LoadOptions,
): Promise<tf.LayersModel> {
  const handlers = typeof source === 'string' ? tf.io.getLoadHandlers(source, options) : [source];
  if (handlers.length === 0) handlers.push(tf.io.http(source as string, options));
  // tfjs says what is wrong.
  if (handlers.length > 1 || !handlers[0]?.load) return tf.loadLayersModel(source, options);
  const file = await handlers[0].load();
  const isArchive = Boolean(file.weightData && file.weightSpecs?.some(isFromArchive));
  const given = {
    ...file,
    modelTopology: withExactSources(file.modelTopology ?? {}),
    ...(isArchive && { weightData: undefined }),
  };
  const model = await tf.loadLayersModel({ load: () => Promise.resolve(given) }, options);
  if (isArchive) loadArchiveWeights(model, file, options?.strict ?? true);
  return model;
}
