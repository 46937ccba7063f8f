// A model with LoRA adapters in it, and PEFT's files for those.
import { join } from 'node:path';
import { openSafetensors, saveSafetensors, type StoredTensor } from '@fulgur/core';
import { nn } from '@fulgur/nn';
import { checkOptions, checkValue, FulgurError, noGrad, rules, type tf } from '@fulgur/runtime';
import { Conv1D } from '../architectures/conv1d.js';
import type { GenerateOptions } from '../generation/options.js';
import { HUB_RULES, openRepository, type HubOptions } from '../hub/repository.js';
import { CausalLM } from '../pretrained/causal-lm.js';
import { writeModelFile } from '../pretrained/files.js';
import { SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import { assignStored } from '../pretrained/load-weights.js';
import { PreTrainedModel } from '../pretrained/model.js';
import {
  fileFromSettings,
  settingsFromFile,
  settingsFromOptions,
  type LoraOptions,
  type LoraSettings,
} from './config.js';
import { adapterFor, isAdaptable, LoraLayer, type Adaptable } from './layers.js';
import { replaceModules, untie } from './surgery.js';
import { isUnder, ownerPathOf, targetsOf, wholePathsOf } from './targets.js';

/** The options of {@link PeftModel.fromPretrained}. */
export interface PeftFromPretrainedOptions extends HubOptions {
  /** Whether the adapter is to be trained further. By default it is frozen, and the model is in evaluation mode. */
  isTrainable?: boolean;
}

/** Any module with a `forward`. */
export type Adapted = nn.Module & { forward(...args: never[]): unknown };

const [CONFIG_FILE, WEIGHTS_FILE] = ['adapter_config.json', 'adapter_model.safetensors'];
const PREFIX = 'base_model.model.';
const FACTOR = /\.(lora_[AB]\.weight|lora_embedding_[AB])$/;

const UNADAPTED = rules.custom(
  'a module that has no adapters yet',
  (model) => model instanceof nn.Module && !model.modules().some((part) => part instanceof LoraLayer),
);

const variablesOf = (model: nn.Module) => [
  ...model.namedParameters({ removeDuplicate: false }),
  ...model.namedBuffers(),
];

function taskOf(model: nn.Module): string | null {
  if (model instanceof CausalLM) return 'CAUSAL_LM';
  return model instanceof SequenceClassifier ? 'SEQ_CLS' : model instanceof TokenClassifier ? 'TOKEN_CLS' : null;
}

/** The private constructor. */
let wrap: <Model extends Adapted>(
  model: Model,
  settings: LoraSettings,
  targets: Adaptable[],
  whole: string[],
) => PeftModel<Model>;

/** A model whose own weights are frozen, with adapters that train. {@link getPeftModel} makes one. */
export class PeftModel<Model extends Adapted = Adapted> extends nn.Module {
  /** PEFT holds the model here too, so the names in its files start with `base_model.model`. */
  readonly base_model: { model: Model };
  /** The model's own. */
  readonly forward: Model['forward'];

  static {
    wrap = (...args) => new PeftModel(...args);
  }

  private constructor(
    model: Model,
    private readonly settings: LoraSettings,
    targets: Adaptable[],
    private readonly wholePaths: string[],
  ) {
    super();
    // Before it holds the model, whose parts keep the modes that they have.
    this.train(model.training);
    this.base_model = { model };
    this.forward = (...args: never[]) => model.forward(...args);
    for (const [path, part] of model.namedModules())
      if (isAdaptable(part) && this.trainsWhole(path)) untie(model, part);
    replaceModules(model, new Map(targets.map((target) => [target, adapterFor(target, settings)])));
    const saved = new Set(this.savedVariables().map(([, variable]) => variable));
    for (const parameter of model.parameters()) {
      parameter.trainable = saved.has(parameter);
      if (!parameter.trainable) parameter.grad = null;
    }
  }

  /** Puts the adapter that PEFT or `savePretrained` wrote, from the Hub or a folder, into `model`. */
  static async fromPretrained<Model extends Adapted>(
    model: Model,
    name: string,
    options: PeftFromPretrainedOptions = {},
  ): Promise<PeftModel<Model>> {
    checkValue('PeftModel.fromPretrained', 'the model', model, UNADAPTED);
    checkOptions('PeftModel.fromPretrained', options, { ...HUB_RULES, isTrainable: rules.boolean });
    const repository = await openRepository(name, options);
    await repository.require(CONFIG_FILE);
    const settings = settingsFromFile((await repository.json(CONFIG_FILE))!);
    const adapted = await openSafetensors(await repository.require(WEIGHTS_FILE), async (tensors) => {
      const { targets, whole, byKey } = planFor(model, settings, tensors, name);
      const wrapped = new PeftModel(model, settings, targets, whole);
      const variables = new Map(variablesOf(model));
      for (const [key, stored] of byKey)
        await assignStored(variables.get(key) ?? variables.get(key.replace(/\w+$/, 'base_layer.$&'))!, stored);
      return wrapped;
    });
    return options.isTrainable ? adapted.train() : adapted.freeze();
  }

  /** The model inside, with its adapters. */
  get model(): Model {
    return this.base_model.model;
  }

  /** The `generate` of a causal language model. */
  generate(this: PeftModel<CausalLM>, options: GenerateOptions): tf.Tensor2D {
    checkValue(
      'generate',
      'the model',
      this.model.constructor.name,
      rules.custom('a CausalLM', () => this.model instanceof CausalLM),
    );
    return this.model.generate(options);
  }

  /** Writes the adapter alone, as PEFT loads it. */
  async savePretrained(folder: string): Promise<void> {
    checkValue('savePretrained', 'the folder', folder, rules.string);
    const { model } = this;
    const adapters = this.adapters();
    const info = model instanceof PreTrainedModel ? model.loadingInfo : undefined;
    const weights = Object.fromEntries(this.savedVariables().map(([key, variable]) => [PREFIX + key, variable]));
    await saveSafetensors(weights, join(folder, WEIGHTS_FILE), { metadata: { format: 'pt' } });
    await writeModelFile(join(folder, CONFIG_FILE), {
      ...fileFromSettings(this.settings),
      base_model_name_or_path: info?.name ?? null,
      revision: info?.commit ?? null,
      task_type: taskOf(model),
      target_modules: adapters.map(([path]) => path),
      modules_to_save: this.wholePaths.length > 0 ? this.wholePaths : null,
      fan_in_fan_out: adapters.some(([, { base_layer }]) => base_layer instanceof Conv1D),
    });
  }

  /** Adds each update to its layer's weight, takes the adapters out, and gives the plain model. It stays frozen. */
  mergeAndUnload(): Model {
    const adapters = this.adapters().map(([, adapter]) => adapter);
    for (const adapter of adapters) {
      untie(this.model, adapter.base_layer);
      noGrad(() => adapter.base_layer.weight.assign(adapter.merged()));
      for (const factor of adapter.factors) factor.dispose();
    }
    replaceModules(this.model, new Map(adapters.map((adapter) => [adapter, adapter.base_layer])));
    return this.model;
  }

  private adapters(): [string, LoraLayer][] {
    const found = this.model
      .namedModules()
      .filter((entry): entry is [string, LoraLayer] => entry[1] instanceof LoraLayer);
    if (found.length > 0) return found;
    throw new FulgurError(
      'INVALID_MODEL',
      'The adapters have been merged. Use the model that mergeAndUnload returned.',
    );
  }

  private trainsWhole(key: string): boolean {
    return this.wholePaths.some((path) => isUnder(key, path));
  }

  private savedVariables(): [string, tf.Variable][] {
    const bias = { none: undefined, all: /(^|\.)bias$/, lora_only: /\.base_layer\.bias$/ }[this.settings.bias];
    return variablesOf(this.model).filter(([key]) => FACTOR.test(key) || this.trainsWhole(key) || bias?.test(key));
  }
}

/** Reads from the names in an adapter's file which layers it adapts, and checks it all before the model is changed. */
function planFor(model: nn.Module, { r, bias }: LoraSettings, tensors: StoredTensor[], name: string) {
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

/** Freezes `model`, and puts a LoRA adapter around some of its layers, in place. It keeps its mode. */
export function getPeftModel<Model extends Adapted>(model: Model, options: LoraOptions = {}): PeftModel<Model> {
  checkValue('getPeftModel', 'the model', model, UNADAPTED);
  const settings = settingsFromOptions(options);
  const whole = wholePathsOf(model, settings.modulesToSave);
  const targets = targetsOf(model, settings, whole).map(([, layer]) => layer);
  return wrap(model, settings, targets, whole);
}
