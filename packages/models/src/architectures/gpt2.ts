import { nn } from '@fulgur/nn';
import { rules, scoped, tf } from '@fulgur/runtime';
import type { KeyValueCache } from '../generation/cache.js';
import { CausalLM } from '../pretrained/causal-lm.js';
import { readConfig, setting, type Settings } from '../pretrained/config.js';
import { SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import { positionsOf, type TextInputs } from '../pretrained/inputs.js';
import { BaseModel, type BaseModelOutput } from '../pretrained/model.js';
import { attend, causalMask, headWidthOf, lastToken, splitHeads, type Mask } from './attention.js';
import { Conv1D } from './conv1d.js';

const TABLE = {
  vocab_size: setting.size(50257),
  n_positions: setting.size(1024),
  n_embd: setting.size(768),
  n_layer: setting.size(12),
  n_head: setting.size(12),
  n_inner: setting.optional(rules.integerFrom(1)),
  activation_function: setting.activation('gelu_new'),
  resid_pdrop: setting.probability(0.1),
  embd_pdrop: setting.probability(0.1),
  attn_pdrop: setting.probability(0.1),
  classifier_dropout: setting.optional(rules.fraction),
  hidden_dropout: setting.probability(0.1),
  layer_norm_epsilon: setting.number(1e-5),
  initializer_range: setting.number(0.02),
  scale_attn_weights: setting.flag(true),
  scale_attn_by_inverse_layer_idx: setting.flag(false),
  add_cross_attention: setting.oneOf(false),
};
type GPT2Settings = Settings<typeof TABLE>;

const normOf = (c: GPT2Settings) => new nn.LayerNorm(c.n_embd, { eps: c.layer_norm_epsilon });

class GPT2Block extends nn.Module {
  ln_1;
  attn;
  ln_2;
  mlp;
  private readonly scale: number;

  constructor(
    private readonly settings: GPT2Settings,
    private readonly index: number,
  ) {
    super();
    const { n_embd: width, n_inner: wide = 4 * width, initializer_range: deviation, ...c } = settings;
    const residual = (inFeatures: number) => ({
      c_proj: new Conv1D(inFeatures, width, deviation / Math.sqrt(2 * c.n_layer)),
      dropout: new nn.Dropout(c.resid_pdrop),
    });
    this.ln_1 = normOf(settings);
    this.attn = { c_attn: new Conv1D(width, 3 * width, deviation), ...residual(width) };
    this.ln_2 = normOf(settings);
    this.mlp = { c_fc: new Conv1D(width, wide, deviation), ...residual(wide) };
    const headWidth = headWidthOf(width, c.n_head);
    this.scale = (c.scale_attn_weights ? headWidth ** -0.5 : 1) / (c.scale_attn_by_inverse_layer_idx ? index + 1 : 1);
  }

  forward(x: tf.Tensor, mask: Mask, cache?: KeyValueCache): tf.Tensor {
    const { attn, mlp, scale, settings: c } = this;
    const [query, key, value] = tf
      .split(attn.c_attn.forward(this.ln_1.forward(x)), 3, 2)
      .map((part) => splitHeads(part, c.n_head));
    const seen = cache?.update(this.index, key!, value!) ?? [key!, value!];
    const attended = attend([query!, ...seen], { ...mask, scale, dropoutP: this.training ? c.attn_pdrop : 0 });
    const middle = tf.add(x, attn.dropout.forward(attn.c_proj.forward(attended)));
    const wide = c.activation_function(mlp.c_fc.forward(this.ln_2.forward(middle)));
    return tf.add(middle, mlp.dropout.forward(mlp.c_proj.forward(wide)));
  }
}

export class GPT2Model extends BaseModel<TextInputs> {
  readonly settings = readConfig(this.config, TABLE);
  wte = new nn.Embedding(this.settings.vocab_size, this.settings.n_embd);
  wpe = new nn.Embedding(this.settings.n_positions, this.settings.n_embd);
  drop = new nn.Dropout(this.settings.embd_pdrop);
  h = Array.from({ length: this.settings.n_layer }, (_, index) => new GPT2Block(this.settings, index));
  ln_f = normOf(this.settings);

  get hiddenSize(): number {
    return this.settings.n_embd;
  }

  override get maxPositions(): number {
    return this.settings.n_positions;
  }

  /** Older files hold each block's causal mask. */
  override keyFor(stored: string): string | undefined {
    return /\.attn\.(masked_)?bias$/.test(stored) ? undefined : stored;
  }

  forward(inputs: TextInputs): BaseModelOutput {
    return scoped(() => {
      const positions = this.wpe.forward(positionsOf(this, inputs, { isCausal: true }));
      const sum = this.wte.forward(inputs.inputIds).add(positions);
      const x = this.drop.forward(inputs.tokenTypeIds ? sum.add(this.wte.forward(inputs.tokenTypeIds)) : sum);
      const mask = causalMask(inputs);
      const hidden = this.throughBlocks(this.h, x, (block, input) => block.forward(input, mask, inputs.pastKeyValues));
      return { lastHiddenState: this.ln_f.forward(hidden) };
    });
  }
}

export class GPT2LMHeadModel extends CausalLM {
  transformer = new GPT2Model(this.config);
  lm_head = this.headFor(this.transformer.wte, true);
}

export class GPT2ForSequenceClassification extends SequenceClassifier {
  transformer = new GPT2Model(this.config);
  score = new nn.Linear(this.transformer.hiddenSize, this.numLabels, { bias: false });

  protected logits(inputs: TextInputs): tf.Tensor {
    return this.score.forward(
      lastToken(this.transformer.forward(inputs).lastHiddenState, inputs, this.config.pad_token_id),
    );
  }
}

export class GPT2ForTokenClassification extends TokenClassifier {
  transformer = new GPT2Model(this.config);
  dropout = new nn.Dropout(this.transformer.settings.classifier_dropout ?? this.transformer.settings.hidden_dropout);
  classifier = new nn.Linear(this.transformer.hiddenSize, this.numLabels);
}
