// A model with LoRA adapters in it, and PEFT's files for those.
import { join } from 'node:path';
import { openSafetensors, saveSafetensors } from '@fulgur/core';
import { nn } from '@fulgur/nn';
import { checkOptions, checkValue, FulgurError, noGrad, rules, warnOnce, type tf } from '@fulgur/runtime';
import { Conv1D } from '../architectures/conv1d.js';
import type { GenerateOptions } from '../generation/options.js';
import { HUB_RULES, withRepository, type HubOptions } from '../hub/repository.js';
import { CausalLM } from '../pretrained/causal-lm.js';
import { writeModelFile } from '../pretrained/files.js';
import { SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import { ownerPathOf, variablesOf } from '../pretrained/keys.js';
import { assignStored } from '../pretrained/load-weights.js';
import { ADAPTER_FILE, PreTrainedModel } from '../pretrained/model.js';
import {
  fileFromSettings,
  settingsFromFile,
  settingsFromOptions,
  type LoraOptions,
  type LoraSettings,
} from './config.js';
import { adapterFor, isAdaptable, LoraLayer, type Adaptable } from './layers.js';
import { FACTOR, planFor, PREFIX } from './stored-names.js';
import { replaceModules, untie } from './surgery.js';
import { isUnder, targetsOf, wholePathsOf } from './targets.js';

/** The options of {@link PeftModel.fromPretrained}. */
export interface PeftFromPretrainedOptions extends HubOptions {
  /** Whether the adapter is to be trained further. By default it is frozen, and the model is in evaluation mode. */
  isTrainable?: boolean;
}

/** Any module with a `forward`. */
export type Adapted = nn.Module & { forward(...args: never[]): unknown };

const WEIGHTS_FILE = 'adapter_model.safetensors';

const UNADAPTED = rules.custom(
  'a module that has no adapters yet',
  (model) => model instanceof nn.Module && !model.modules().some((part) => part instanceof LoraLayer),
);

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

  /** The values that the model's buffers had when it was wrapped. */
  private readonly firstBuffers: WeakSet<object>;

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
    this.firstBuffers = new WeakSet(model.buffers().map(({ dataId }) => dataId));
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
    const [settings, path] = await withRepository(name, options, async (repository) => {
      await repository.require(ADAPTER_FILE);
      return [
        settingsFromFile((await repository.json(ADAPTER_FILE))!),
        await repository.require(WEIGHTS_FILE),
      ] as const;
    });
    const adapted = await openSafetensors(path, async (tensors) => {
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
    this.warnOfUnsaved();
    const info = model instanceof PreTrainedModel ? model.loadingInfo : undefined;
    const weights = Object.fromEntries(this.savedVariables().map(([key, variable]) => [PREFIX + key, variable]));
    await saveSafetensors(weights, join(folder, WEIGHTS_FILE), { metadata: { format: 'pt' } });
    await writeModelFile(join(folder, ADAPTER_FILE), {
      ...fileFromSettings(this.settings),
      base_model_name_or_path: info?.name ?? null,
      revision: info?.commit ?? null,
      task_type: taskOf(model),
      target_modules: adapters.map(([path]) => path),
      modules_to_save: this.wholePaths.length > 0 ? this.wholePaths : null,
      fan_in_fan_out: adapters.some(([, { base_layer }]) => base_layer instanceof Conv1D),
    });
  }

  /** Adds each update to its layer's weight, takes the adapters out, and gives the plain model. What was frozen stays so. */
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

  private warnOfUnsaved(): void {
    const saved = new Set(this.savedVariables().map(([, variable]) => variable));
    const changed = [
      ...this.model.namedParameters().filter(([, { trainable }]) => trainable),
      ...this.model.namedBuffers().filter(([, { dataId }]) => !this.firstBuffers.has(dataId)),
    ];
    const paths = new Set(changed.flatMap(([key, variable]) => (saved.has(variable) ? [] : [ownerPathOf(key)])));
    if (paths.size === 0) return;
    warnOnce(
      'ADAPTER_INCOMPLETE',
      `The adapter leaves out what training changes in ${[...paths].join(', ')}. Name those in modulesToSave, or save what mergeAndUnload gives.`,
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

/** Freezes `model`, and puts a LoRA adapter around some of its layers, in place. It keeps its mode. */
export function getPeftModel<Model extends Adapted>(model: Model, options: LoraOptions = {}): PeftModel<Model> {
  checkValue('getPeftModel', 'the model', model, UNADAPTED);
  const settings = settingsFromOptions(options);
  const whole = wholePathsOf(model, settings.modulesToSave);
  return wrap(model, settings, targetsOf(model, settings, whole), whole);
}
