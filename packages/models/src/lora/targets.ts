// Chooses the layers that get adapters, and the modules that train whole.
import type { nn } from '@fulgur/nn';
import { describeValue, FulgurError } from '@fulgur/runtime';
import { Classifier } from '../pretrained/heads.js';
import { ownerPathOf } from '../pretrained/keys.js';
import { PreTrainedModel } from '../pretrained/model.js';
import type { LoraSettings } from './config.js';
import { isAdaptable, isLinear, type Adaptable } from './layers.js';

/** What each architecture calls its query and value projections. */
const USUAL_TARGETS = ['query', 'value', 'q_lin', 'v_lin', 'c_attn', 'q_proj', 'v_proj', 'qkv'];

export const isUnder = (key: string, path: string): boolean => `${key}.`.startsWith(`${path}.`);
const endsIn = (path: string, name: string): boolean => `.${path}`.endsWith(`.${name}`);

/** The fields that hold a model's head. */
function headFieldsOf(model: nn.Module): string[] {
  if (!(model instanceof PreTrainedModel)) return [];
  const inBase = new Set(model.baseModel.parameters());
  const own = model
    .namedParameters({ removeDuplicate: false })
    .filter(([name, weight]) => !inBase.has(weight) || isUnder(name, 'lm_head'));
  return [...new Set(own.map(([name]) => name.split('.')[0]!))];
}

/** The paths of the parts that train whole. Loading the base model again would not give back what is new in it. */
export function wholePathsOf(model: nn.Module, names: readonly string[]): string[] {
  const keys = model.namedParameters({ removeDuplicate: false }).map(([key]) => key);
  const paths = new Set(keys.flatMap((key) => key.split('.').map((_, end, parts) => parts.slice(0, end).join('.'))));
  const named = names.flatMap((name) => {
    const found = [...paths].filter((path) => endsIn(path, name));
    if (found.length > 0) return found;
    throw new FulgurError(
      'UNKNOWN_NAME',
      `getPeftModel: modulesToSave has '${name}', but no module with weights has that name.`,
    );
  });
  const info = model instanceof PreTrainedModel ? model.loadingInfo : undefined;
  const fresh = info ? [...info.missingKeys, ...info.mismatchedKeys].map(ownerPathOf).filter(Boolean) : [];
  const all = [...new Set([...(model instanceof Classifier ? headFieldsOf(model) : []), ...named, ...fresh])];
  return all.filter((path) => !all.some((other) => other !== path && isUnder(path, other)));
}

export function targetsOf(model: nn.Module, { targetModules }: LoraSettings, whole: readonly string[]): Adaptable[] {
  const modules = model.namedModules().filter(([path]) => path && !whole.some((other) => isUnder(path, other)));
  const heads = headFieldsOf(model);
  const isTarget = ([path, module]: [string, nn.Module]): boolean => {
    if (targetModules === 'all-linear') return isLinear(module) && !heads.some((head) => isUnder(path, head));
    if (targetModules instanceof RegExp)
      return new RegExp(`^(?:${targetModules.source})$`, targetModules.flags).test(path);
    return (targetModules ?? USUAL_TARGETS).some((name) => endsIn(path, name));
  };
  const targets = modules.filter(isTarget);
  const [path, other] = targets.find(([, module]) => !isAdaptable(module)) ?? [];
  if (other) {
    throw new FulgurError(
      'INVALID_OPTION',
      `getPeftModel: '${path}' is a ${other.constructor.name}. Only linear layers and embeddings take adapters.`,
    );
  }
  // PEFT lets a misspelt name pass if another matches.
  const unmatched = Array.isArray(targetModules)
    ? (targetModules as string[]).filter((name) => !targets.some(([at]) => endsIn(at, name)))
    : [];
  if (targets.length > 0 && unmatched.length === 0) return targets.map(([, layer]) => layer as Adaptable);
  const offered = new Set(modules.flatMap(([at, module]) => (isAdaptable(module) ? at.split('.').slice(-1) : [])));
  throw new FulgurError(
    'UNKNOWN_NAME',
    `getPeftModel: no layer of ${model.constructor.name} matches ${describeValue(unmatched[0] ?? targetModules ?? USUAL_TARGETS)}. ` +
      `Choose targetModules from: ${[...offered].join(', ') || 'nothing, since it has no nn.Linear outside its head'}.`,
  );
}
