// The vision transformer, as transformers' files have it.
import { nn, type StateDict } from '@fulgur/nn';
import { rules, scoped, tf } from '@fulgur/runtime';
import { readConfig, setting, type ModelConfig, type Setting, type Settings } from '../pretrained/config.js';
import { ImageClassifier } from '../pretrained/heads.js';
import { pixelsOf, type ImageInputs } from '../pretrained/inputs.js';
import { BaseModel, type BaseModelOutput } from '../pretrained/model.js';
import { attend, firstToken, headWidthOf, splitHeads } from './attention.js';

/** One number, or `[height, width]`. */
export const sides = (fallback: number): Setting<[number, number]> => ({
  rule: rules.either(rules.integerFrom(1), rules.arrayOf(rules.integerFrom(1))),
  read: (given = fallback) => (Array.isArray(given) ? given : [given, given]) as [number, number],
});

const TABLE = {
  hidden_size: setting.size(768),
  num_hidden_layers: setting.size(12),
  num_attention_heads: setting.size(12),
  intermediate_size: setting.size(3072),
  hidden_act: setting.activation('gelu'),
  hidden_dropout_prob: setting.probability(0),
  attention_probs_dropout_prob: setting.probability(0),
  layer_norm_eps: setting.number(1e-12),
  image_size: sides(224),
  patch_size: sides(16),
  num_channels: setting.size(3),
  qkv_bias: setting.flag(true),
  pooler_output_size: setting.optional(rules.integerFrom(1)),
  pooler_act: setting.activation('tanh'),
};
type ViTSettings = Settings<typeof TABLE>;

/** The fields have transformers 5's names, which PEFT's files have too. A model's own files keep the older ones. */
const RENAMED: [now: string, inFiles: string][] = [
  ['layers.', 'encoder.layer.'],
  ['attention.q_proj', 'attention.attention.query'],
  ['attention.k_proj', 'attention.attention.key'],
  ['attention.v_proj', 'attention.attention.value'],
  ['attention.o_proj', 'attention.output.dense'],
  ['mlp.fc1', 'intermediate.dense'],
  ['mlp.fc2', 'output.dense'],
];

const forFiles = (weights: StateDict): StateDict =>
  Object.fromEntries(
    Object.entries(weights).map(([key, value]) => [
      RENAMED.reduce((name, [now, old]) => name.replace(now, old), key),
      value,
    ]),
  );

const normOf = (c: ViTSettings) => new nn.LayerNorm(c.hidden_size, { eps: c.layer_norm_eps });
export const tokenParameter = (count: number, width: number) =>
  nn.parameter([1, count, width], (shape) => tf.randomNormal(shape, 0, 0.02));
export const patchCount = (image: number[], patch: number[]): number =>
  Math.floor(image[0]! / patch[0]!) * Math.floor(image[1]! / patch[1]!);

/** The class token and then the patches, `[batch, 1 + patches, width]`. */
export function tokensOf(patches: tf.Tensor, classToken: tf.Tensor): tf.Tensor {
  const [batch, height, width, channels] = patches.shape as [number, number, number, number];
  return tf.concat([tf.tile(classToken, [batch, 1, 1]), patches.reshape([batch, height * width, channels])], 1);
}

class ViTLayer extends nn.Module {
  attention;
  mlp;
  layernorm_before;
  layernorm_after;
  dropout;

  constructor(private readonly settings: ViTSettings) {
    super();
    const { hidden_size: width, intermediate_size: wide } = settings;
    headWidthOf(width, settings.num_attention_heads);
    const square = () => new nn.Linear(width, width, { bias: settings.qkv_bias });
    this.attention = { q_proj: square(), k_proj: square(), v_proj: square(), o_proj: new nn.Linear(width, width) };
    this.mlp = { fc1: new nn.Linear(width, wide), fc2: new nn.Linear(wide, width) };
    this.layernorm_before = normOf(settings);
    this.layernorm_after = normOf(settings);
    this.dropout = new nn.Dropout(settings.hidden_dropout_prob);
  }

  forward(x: tf.Tensor): tf.Tensor {
    const { q_proj, k_proj, v_proj, o_proj } = this.attention;
    const [normed, c] = [this.layernorm_before.forward(x), this.settings];
    const heads = [q_proj, k_proj, v_proj].map((layer) => splitHeads(layer.forward(normed), c.num_attention_heads));
    const attended = attend(heads, { dropoutP: this.training ? c.attention_probs_dropout_prob : 0 });
    const middle = tf.add(x, this.dropout.forward(o_proj.forward(attended)));
    const wide = c.hidden_act(this.mlp.fc1.forward(this.layernorm_after.forward(middle)));
    return tf.add(middle, this.dropout.forward(this.mlp.fc2.forward(wide)));
  }
}

export class ViTModel extends BaseModel<ImageInputs> {
  readonly settings = readConfig(this.config, TABLE);
  embeddings;
  layers;
  layernorm;
  pooler;

  constructor(config: ModelConfig, hasPooler = true) {
    super(config);
    const { hidden_size: width, patch_size, ...c } = this.settings;
    this.embeddings = {
      cls_token: tokenParameter(1, width),
      position_embeddings: tokenParameter(1 + patchCount(c.image_size, patch_size), width),
      patch_embeddings: { projection: new nn.Conv2d(c.num_channels, width, patch_size, { stride: patch_size }) },
      dropout: new nn.Dropout(c.hidden_dropout_prob),
    };
    this.layers = Array.from({ length: c.num_hidden_layers }, () => new ViTLayer(this.settings));
    this.layernorm = normOf(this.settings);
    this.pooler = hasPooler ? { dense: new nn.Linear(width, c.pooler_output_size ?? width) } : undefined;
  }

  get hiddenSize(): number {
    return this.settings.hidden_size;
  }

  override keyFor(stored: string): string {
    return RENAMED.reduce((name, [now, old]) => name.replace(old, now), stored);
  }

  protected override savedWeights(): StateDict {
    return forFiles(super.savedWeights());
  }

  forward(inputs: ImageInputs): BaseModelOutput {
    const [{ cls_token, position_embeddings, patch_embeddings, dropout }, c] = [this.embeddings, this.settings];
    return scoped(() => {
      const patches = patch_embeddings.projection.forward(pixelsOf(this, inputs, c.num_channels, c.image_size));
      const x = dropout.forward(tokensOf(patches, cls_token).add(position_embeddings));
      const lastHiddenState = this.layernorm.forward(
        this.throughBlocks(this.layers, x, (layer, input) => layer.forward(input)),
      );
      return {
        lastHiddenState,
        poolerOutput: this.pooler && c.pooler_act(this.pooler.dense.forward(firstToken(lastHiddenState))),
      };
    });
  }
}

export class ViTForImageClassification extends ImageClassifier {
  vit = new ViTModel(this.config, false);
  classifier = new nn.Linear(this.vit.hiddenSize, this.numLabels);

  protected logits(inputs: ImageInputs): tf.Tensor {
    return this.classifier.forward(firstToken(this.vit.forward(inputs).lastHiddenState));
  }

  protected override savedWeights(): StateDict {
    return forFiles(super.savedWeights());
  }
}
