// The names of an adapter's weights in PEFT's files.
import type { StoredTensor } from '@fulgur/core';
import { nn } from '@fulgur/nn';
import { FulgurError } from '@fulgur/runtime';
import { ownerPathOf, variablesOf } from '../pretrained/keys.js';
import { PreTrainedModel } from '../pretrained/model.js';
import type { LoraSettings } from './config.js';
import { isAdaptable, type Adaptable } from './layers.js';
import { wholePathsOf } from './targets.js';

export const PREFIX = 'base_model.model.';
export const FACTOR = /\.(lora_[AB]\.weight|lora_embedding_[AB])$/;

/** Reads from the names in an adapter's file which layers it adapts, and checks it all before the model is changed. */
export function planFor(model: nn.Module, { r, bias }: LoraSettings, tensors: StoredTensor[], name: string) {
  const [modules, variables] = [new Map(model.namedModules()), new Map(variablesOf(model))];
  const [targets, whole, byKey] = [new Map<Adaptable, number>(), new Set<string>(), new Map<string, StoredTensor>()];
  const refuse = (problem: string): never => {
    throw new FulgurError(
      'STATE_DICT_MISMATCH',
      `The adapter '${name}' does not fit ${model.constructor.name}: ${problem}. Load its base model with the head and the numLabels that it was trained with.`,
    );
  };
  for (const stored of tensors) {
    const given = stored.name.replace(PREFIX, '').replace('.base_layer.', '.');
    const key = (model instanceof PreTrainedModel && model.baseModel.keyFor(given)) || given;
    const layer = FACTOR.test(key) ? modules.get(key.replace(FACTOR, '')) : undefined;
    let shape = variables.get(key)?.shape;
    if (isAdaptable(layer)) {
      const [from, to] = layer instanceof nn.Embedding ? layer.weight.shape : [layer.inFeatures, layer.outFeatures];
      shape = /A(\.weight)?$/.test(key) ? [r, from!] : [to!, r];
      targets.set(layer, (targets.get(layer) ?? 0) + 1);
    } else if (given === stored.name.replace(PREFIX, '') && (bias === 'none' || !key.endsWith('.bias')))
      whole.add(ownerPathOf(key));
    if (!shape) refuse(`it has no place for ${key}`);
    if (shape!.join() !== stored.shape.join())
      refuse(`${key} is [${stored.shape.join(', ')}], not [${shape!.join(', ')}]`);
    byKey.set(key, stored);
  }
  if (targets.size === 0 || [...targets.values()].some((count) => count !== 2))
    refuse('its file lacks some of its factors');
  return { targets: [...targets.keys()], whole: wholePathsOf(model, [...whole]), byKey };
}
