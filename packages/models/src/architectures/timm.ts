// What timm's models share: a config that names a variant, and keys that have the head beside the other layers.
import { nn } from '@fulgur/nn';
import type { tf } from '@fulgur/runtime';
import { readConfig, unsupported, type ModelConfig, type Setting, type Settings } from '../pretrained/config.js';
import { ImageClassifier } from '../pretrained/heads.js';
import type { ImageInputs } from '../pretrained/inputs.js';
import { BaseModel } from '../pretrained/model.js';

/** The arguments that timm builds the model with: its variant's, and then the config's own. */
export function readArguments<Table extends Record<string, Setting<unknown>>>(
  config: ModelConfig,
  variant: ModelConfig,
  table: Table,
): Settings<Table> {
  const own = (config.model_args ?? {}) as ModelConfig;
  const unknown = Object.keys(own).find((name) => !Object.hasOwn(table, name) && name !== 'num_classes');
  if (unknown) throw unsupported(`model_args.${unknown}`, own[unknown], `only ${Object.keys(table).join(', ')}`);
  const [in_chans] = (config.pretrained_cfg as { input_size?: number[] } | undefined)?.input_size ?? [];
  return readConfig({ in_chans, global_pool: config.global_pool, ...variant, ...own }, table);
}

export abstract class TimmModel extends BaseModel<ImageInputs> {
  protected override savedConfig(): ModelConfig {
    const { label_names, label_descriptions, ...config } = this.config;
    return { ...config, num_classes: 0, pretrained_cfg: { ...(config.pretrained_cfg as object), num_classes: 0 } };
  }
}

export abstract class TimmClassifier extends ImageClassifier {
  constructor(
    base: TimmModel,
    private readonly headName: string,
  ) {
    super(base.config);
    const fields = new Set(base.namedParameters().map(([name]) => name.split('.')[0]!));
    for (const field of fields) {
      const [get, set] = [(): unknown => Reflect.get(base, field), (value: unknown) => Reflect.set(base, field, value)];
      Object.defineProperty(this, field, { get, set, enumerable: true });
    }
    Reflect.set(
      this,
      headName,
      this.numLabels > 0 ? new nn.Linear(base.hiddenSize, this.numLabels) : new nn.Identity(),
    );
    // Not enumerable, so that its weights have no second name.
    Object.defineProperty(this, 'baseModel', { value: base });
  }

  override train(mode = true): this {
    this.baseModel.train(mode);
    return super.train(mode);
  }

  protected logits(inputs: ImageInputs): tf.Tensor {
    return (Reflect.get(this, this.headName) as nn.TensorModule).forward(this.baseModel.forward(inputs).poolerOutput!);
  }

  /** timm drops a head whose size is not the one in `pretrained_cfg`. */
  protected override savedConfig(): ModelConfig {
    const num_classes = this.numLabels;
    return { ...this.config, num_classes, pretrained_cfg: { ...(this.config.pretrained_cfg as object), num_classes } };
  }
}
