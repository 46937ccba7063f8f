// Puts a repository's weights into a model one at a time, so that little more than the model is ever in memory.
import { openSafetensors, type StoredTensor } from '@fulgur/core';
import { FulgurError, isPlainObject, noGrad, type tf } from '@fulgur/runtime';
import type { Repository } from '../hub/repository.js';
import { ownerPathOf, variablesOf } from './keys.js';
import { INDEX_FILE, WEIGHTS_FILE, type LoadingInfo, type PreTrainedModel } from './model.js';

export async function findWeightFiles(repository: Repository): Promise<string[]> {
  const single = await repository.find(WEIGHTS_FILE);
  if (single) return [single];
  const shardOf = (await repository.json(INDEX_FILE))?.weight_map;
  if (!isPlainObject(shardOf)) {
    throw new FulgurError(
      'MODEL_FILE_MISSING',
      `'${repository.name}' has no ${WEIGHTS_FILE}, nor an index of shards. Fulgur reads no other format, since a ` +
        'pytorch_model.bin is a program. Load the model in Python, and write it with save_pretrained.',
    );
  }
  const paths: string[] = [];
  for (const shard of new Set(Object.values(shardOf))) paths.push(await repository.require(shard as string));
  return paths;
}

/** A file may be of the bare model where this one has a head, or the other way round. */
function finderOf(model: PreTrainedModel): (key: string) => tf.Variable | undefined {
  const [own, inBase] = [new Map(variablesOf(model)), new Map(variablesOf(model.baseModel))];
  return (key) => own.get(key) ?? inBase.get(key) ?? inBase.get(key.slice(key.indexOf('.') + 1));
}

export async function assignStored(variable: tf.Variable, stored: StoredTensor): Promise<void> {
  const values = await stored.read();
  noGrad(() => variable.assign(values.dtype === variable.dtype ? values : values.cast(variable.dtype)));
  values.dispose();
}

/** Gives first values to those of the model's parameters that `isNew` picks. */
export function initialize(model: PreTrainedModel, isNew: (parameter: tf.Variable) => boolean): void {
  const modules = new Map(model.namedModules());
  for (const [name, parameter] of model.namedParameters().filter(([, parameter]) => isNew(parameter))) {
    const owner = modules.get(ownerPathOf(name)) ?? model;
    noGrad(() => model.baseModel.initParameter(parameter, owner, name));
  }
}

/** `mayDiffer` says of a variable whether a stored one of another shape is passed over, or is an error. */
export async function loadWeights(
  model: PreTrainedModel,
  paths: readonly string[],
  mayDiffer: (variable: tf.Variable) => boolean,
): Promise<Omit<LoadingInfo, 'name' | 'commit'>> {
  const find = finderOf(model);
  const [loaded, mismatched] = [new Set<tf.Variable>(), new Set<tf.Variable>()];
  const unexpectedKeys: string[] = [];

  async function place(stored: StoredTensor, path: string): Promise<void> {
    const key = model.baseModel.keyFor(stored.name);
    if (key === undefined) return;
    const variable = find(key);
    if (!variable) return void unexpectedKeys.push(stored.name);
    if (loaded.has(variable)) return checkTied(variable, stored, path);
    if (stored.shape.join() === variable.shape.join())
      return assignStored(variable, stored).then(() => void loaded.add(variable));
    if (mayDiffer(variable)) return void mismatched.add(variable);
    throw new FulgurError(
      'STATE_DICT_MISMATCH',
      `'${path}' has ${stored.name} as [${stored.shape.join(', ')}], but the config makes it ` +
        `[${variable.shape.join(', ')}]. To give such weights new values, pass ignoreMismatchedSizes: true.`,
    );
  }

  for (const path of paths) {
    await openSafetensors(path, async (tensors) => {
      for (const stored of tensors) await place(stored, path);
    });
  }
  if (loaded.size === 0) {
    throw new FulgurError(
      'STATE_DICT_MISMATCH',
      `No weight in '${paths[0]}' has a place in ${model.constructor.name}: it has ${unexpectedKeys.slice(0, 3).join(', ') || 'none'}.`,
    );
  }
  initialize(model, (parameter) => !loaded.has(parameter));
  // Older files do not count batches.
  const named = [...model.namedParameters(), ...model.namedBuffers()].filter(
    ([name, variable]) => !loaded.has(variable) && !name.endsWith('.num_batches_tracked'),
  );
  const keys = (isMismatched: boolean) =>
    named.flatMap(([name, variable]) => (mismatched.has(variable) === isMismatched ? [name] : []));
  return { missingKeys: keys(false), mismatchedKeys: keys(true), unexpectedKeys };
}

async function checkTied(variable: tf.Variable, stored: StoredTensor, path: string): Promise<void> {
  const values = await stored.read();
  const isSame = noGrad(
    () => stored.shape.join() === variable.shape.join() && values.equal(variable).all().arraySync(),
  );
  values.dispose();
  if (isSame) return;
  throw new FulgurError(
    'STATE_DICT_MISMATCH',
    `'${path}' has other values for ${stored.name} than for the weight that the config ties it to. ` +
      'Pass config: { tie_word_embeddings: false }.',
  );
}
