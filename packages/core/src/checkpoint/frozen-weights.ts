// Leaves out of a checkpoint the frozen weights that building the module gives back, and checks that it has.
import { createHash } from 'node:crypto';
import { builtVariables, type StateDict } from '@fulgur/nn';
import { FulgurError, isBuffer, isPlainObject, isTensor, warnOnce, type tf } from '@fulgur/runtime';
import type { LightningModule } from '../lightning-module.js';
import { chunksOf } from './file/bytes.js';
import { isFromFile } from './file/safetensors.js';
import type { Checkpoint } from './io/checkpoint-io.js';

/** What a checkpoint holds in place of each weight that it leaves out, by name. */
export type FrozenWeights = Record<string, { shape: number[]; sha256: string }>;

/** The second holds the training weights, where the first holds their average. */
const STATE_DICT_KEYS = ['stateDict', 'currentModelState'];
const MOST_NAMED = 8;

/** By `dataId`. A variable's changes whenever its values do. */
const hashes = new WeakMap<object, string>();
/** By module, the `dataId` that each parameter was built with, if its values came from a safetensors file. */
const bases = new WeakMap<LightningModule, WeakMap<tf.Variable, object>>();

function hashOf(tensor: tf.Tensor): string {
  let known = hashes.get(tensor.dataId);
  if (known === undefined) {
    const hash = createHash('sha256');
    for (const chunk of chunksOf(tensor.dataSync())) hash.update(chunk);
    hashes.set(tensor.dataId, (known = hash.digest('hex')));
  }
  return known;
}

/** Call it when `configureModel` is over. After the first call, only what that has just made counts. */
export function noteBase(module: LightningModule, isNew: (variable: tf.Variable) => boolean): void {
  const earlier = bases.get(module);
  const base = earlier ?? new WeakMap<tf.Variable, object>();
  bases.set(module, base);
  for (const variable of builtVariables(module)) {
    if ((earlier && !isNew(variable)) || isBuffer(variable) || !isFromFile(variable)) continue;
    base.set(variable, variable.dataId);
    // DDP and loading assign equal values, which only a hash of the first can tell from a change.
    if (!module.saveFrozenWeights) hashOf(variable);
  }
}

const isAsBuilt = (value: unknown, built: object | undefined): boolean =>
  isTensor(value) && built !== undefined && (value.dataId === built || hashOf(value) === hashes.get(built));

/** Call it after `onSaveCheckpoint`, which sees every weight and may change any. */
export function leaveOutFrozenWeights(module: LightningModule, checkpoint: Checkpoint): void {
  if (module.saveFrozenWeights || !isPlainObject(checkpoint.stateDict)) return;
  const keys = STATE_DICT_KEYS.filter((key) => isPlainObject(checkpoint[key]));
  const dicts = keys.map((key) => checkpoint[key] as Record<string, unknown>);
  const base = bases.get(module);
  const frozen = module.namedParameters().filter(([, parameter]) => !parameter.trainable);
  const leftOut: FrozenWeights = {};
  for (const [name, parameter] of frozen) {
    if (dicts.every((dict) => isAsBuilt(dict[name], base?.get(parameter))))
      leftOut[name] = { shape: parameter.shape, sha256: hashOf(dicts[0]![name] as tf.Tensor) };
  }
  if (Object.keys(leftOut).length > 0) {
    for (const [index, key] of keys.entries())
      checkpoint[key] = Object.fromEntries(Object.entries(dicts[index]!).filter(([name]) => !leftOut[name]));
    checkpoint.frozenWeights = leftOut;
  } else if (frozen.length > 0) {
    warnOnce(
      'FROZEN_WEIGHTS_SAVED',
      `${module.constructor.name} has saveFrozenWeights = false, but its checkpoints hold every frozen weight: none ` +
        'has the values that fromPretrained or loadSafetensors gave it while the module was built.',
    );
  }
}

function listed(kind: string, names: readonly string[]): string[] {
  const more = names.length > MOST_NAMED ? `, and ${names.length - MOST_NAMED} more` : '';
  return names.length > 0 ? [`  ${kind}: ${names.slice(0, MOST_NAMED).join(', ')}${more}`] : [];
}

/** The checkpoint's weights and those that it left out, which the module must have already. */
export function withFrozenWeights(
  module: LightningModule,
  { stateDict, frozenWeights }: { stateDict: StateDict; frozenWeights?: FrozenWeights },
  strict: boolean,
): StateDict {
  if (!frozenWeights) return stateDict;
  const variables = new Map([...module.namedParameters(), ...module.namedBuffers()]);
  const [whole, different, absent] = [{ ...stateDict }, [] as string[], [] as string[]];
  for (const [name, { shape, sha256 }] of Object.entries(frozenWeights)) {
    if (Object.hasOwn(stateDict, name)) continue;
    const variable = variables.get(name);
    if (!variable) absent.push(name);
    else if (variable.shape.join() === shape.join() && hashOf(variable) === sha256) whole[name] = variable;
    else different.push(name);
  }
  if (different.length === 0 && (absent.length === 0 || !strict)) return whole;
  throw new FulgurError(
    'FROZEN_WEIGHTS_DIFFER',
    [
      `The checkpoint leaves out its frozen weights, and ${module.constructor.name} does not have the same ones.`,
      ...listed('Different', different),
      ...listed('Not in the model', absent),
      'Load it into a new module whose constructor or configureModel loads the same pretrained weights as when it ' +
        'was saved, at the same revision.',
    ].join('\n'),
  );
}
