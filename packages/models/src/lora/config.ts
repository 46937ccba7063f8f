// LoRA's options, and their form in PEFT's `adapter_config.json`.
import { checkOptions, isPlainObject, rules, withDefaults, type Rules } from '@fulgur/runtime';
import { readConfig, setting, unsupported, type ModelConfig } from '../pretrained/config.js';

/** The options of {@link getPeftModel}. A name in a list stands for every module whose path ends in it. */
export interface LoraOptions {
  /** The rank of each update. Defaults to 8. */
  r?: number;
  /** An update is multiplied by `loraAlpha / r`. Defaults to 8. */
  loraAlpha?: number;
  /** The dropout on an adapter's input. Defaults to 0. */
  loraDropout?: number;
  /**
   * The layers that get adapters: names, a pattern for the whole path, or `'all-linear'`. By default they are the
   * architecture's query and value projections.
   */
  targetModules?: readonly string[] | RegExp | 'all-linear';
  /** Modules that train whole and are saved with the adapter. A classifier's head and new weights always do. */
  modulesToSave?: readonly string[];
  /** Which of the model's biases train. Defaults to `'none'`. */
  bias?: 'none' | 'all' | 'lora_only';
  /** Multiplies an update by `loraAlpha / √r` instead. */
  useRslora?: boolean;
}

export type LoraSettings = Required<Omit<LoraOptions, 'targetModules'>> & Pick<LoraOptions, 'targetModules'>;

const NAMES = rules.arrayOf(rules.string);
const RULES: Rules<LoraOptions> = {
  r: rules.integerFrom(1),
  loraAlpha: rules.positive,
  loraDropout: rules.fraction,
  targetModules: rules.either(NAMES, rules.instanceOf(RegExp), rules.oneOf('all-linear')),
  modulesToSave: NAMES,
  bias: rules.oneOf('none', 'all', 'lora_only'),
  useRslora: rules.boolean,
};

const TABLE = {
  peft_type: setting.oneOf('LORA'),
  r: setting.size(8),
  lora_alpha: setting.number(8),
  lora_dropout: setting.probability(0),
  bias: setting.oneOf('none', 'all', 'lora_only'),
  use_rslora: setting.flag(false),
  // The other ways to start also change the base's weights.
  init_lora_weights: setting.oneOf<unknown>(true, false, 'gaussian', 'eva', 'orthogonal'),
};

/** These say nothing of what the adapter computes, or only what the names of its weights say too. */
const HARMLESS = new Set(
  `auto_mapping base_model_name_or_path revision task_type inference_mode peft_version fan_in_fan_out target_modules
  exclude_modules modules_to_save layers_to_transform layers_pattern megatron_core qalora_group_size eva_config
  enable_lora merge_weights runtime_config`.split(/\s+/),
);

export function settingsFromOptions(options: LoraOptions): LoraSettings {
  checkOptions('getPeftModel', options, RULES);
  return withDefaults(options, {
    r: 8,
    loraAlpha: 8,
    loraDropout: 0,
    modulesToSave: [],
    bias: 'none',
    useRslora: false,
  });
}

export function settingsFromFile(file: ModelConfig): LoraSettings {
  const { r, lora_alpha, lora_dropout, bias, use_rslora } = readConfig(file, TABLE);
  for (const [name, value] of Object.entries(file)) {
    const isSet = isPlainObject(value) || Array.isArray(value) ? Object.keys(value).length > 0 : Boolean(value);
    if (isSet && !Object.hasOwn(TABLE, name) && !HARMLESS.has(name)) throw unsupported(name, value, 'only plain LoRA');
  }
  return { r, loraAlpha: lora_alpha, loraDropout: lora_dropout, bias, useRslora: use_rslora, modulesToSave: [] };
}

export const fileFromSettings = ({ r, loraAlpha, loraDropout, bias, useRslora }: LoraSettings): ModelConfig => ({
  peft_type: 'LORA',
  inference_mode: true,
  r,
  lora_alpha: loraAlpha,
  lora_dropout: loraDropout,
  bias,
  use_rslora: useRslora,
});
