import { nn } from '@fulgur/nn';
import { rules, scoped, tf } from '@fulgur/runtime';
import type { KeyValueCache } from '../generation/cache.js';
import { CausalLM } from '../pretrained/causal-lm.js';
import { readConfig, setting, unsupported, type Settings } from '../pretrained/config.js';
import { SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import { positionsOf, type TextInputs } from '../pretrained/inputs.js';
import { BaseModel, type BaseModelOutput } from '../pretrained/model.js';
import { attend, causalMask, headWidthOf, lastToken, splitHeads, type Mask } from './attention.js';
import { rotaryFrequencies, rotation } from './rotary.js';

const TABLE = {
  vocab_size: setting.size(32000),
  hidden_size: setting.size(4096),
  intermediate_size: setting.size(11008),
  num_hidden_layers: setting.size(32),
  num_attention_heads: setting.size(32),
  num_key_value_heads: setting.optional(rules.integerFrom(1)),
  head_dim: setting.optional(rules.integerFrom(2)),
  hidden_act: setting.activation('silu'),
  rms_norm_eps: setting.number(1e-6),
  attention_bias: setting.flag(false),
  mlp_bias: setting.flag(false),
  attention_dropout: setting.probability(0),
  classifier_dropout: setting.optional(rules.fraction),
  hidden_dropout: setting.probability(0.1),
  // Some files have -1, which counts from the end.
  pad_token_id: setting.optional(rules.integerFrom(-1)),
};
type LlamaSettings = Settings<typeof TABLE>;

const normOf = (c: LlamaSettings) => new nn.RMSNorm(c.hidden_size, { eps: c.rms_norm_eps });
const headWidthIn = (c: LlamaSettings) => c.head_dim ?? headWidthOf(c.hidden_size, c.num_attention_heads);

class LlamaLayer extends nn.Module {
  self_attn;
  mlp;
  input_layernorm;
  post_attention_layernorm;

  constructor(
    private readonly settings: LlamaSettings,
    private readonly index: number,
  ) {
    super();
    const {
      hidden_size: width,
      intermediate_size: wide,
      num_attention_heads: heads,
      num_key_value_heads: groups = heads,
    } = settings;
    if (heads % groups !== 0) throw unsupported('num_key_value_heads', groups, `a divisor of ${heads}`);
    const [inAttention, inMlp, head] = [
      { bias: settings.attention_bias },
      { bias: settings.mlp_bias },
      headWidthIn(settings),
    ];
    this.self_attn = {
      q_proj: new nn.Linear(width, heads * head, inAttention),
      k_proj: new nn.Linear(width, groups * head, inAttention),
      v_proj: new nn.Linear(width, groups * head, inAttention),
      o_proj: new nn.Linear(heads * head, width, inAttention),
    };
    this.mlp = {
      gate_proj: new nn.Linear(width, wide, inMlp),
      up_proj: new nn.Linear(width, wide, inMlp),
      down_proj: new nn.Linear(wide, width, inMlp),
    };
    this.input_layernorm = normOf(settings);
    this.post_attention_layernorm = normOf(settings);
  }

  forward(x: tf.Tensor, mask: Mask, rotate: (x: tf.Tensor) => tf.Tensor, cache?: KeyValueCache): tf.Tensor {
    const [{ q_proj, k_proj, v_proj, o_proj }, { gate_proj, up_proj, down_proj }, c] = [
      this.self_attn,
      this.mlp,
      this.settings,
    ];
    const normed = this.input_layernorm.forward(x);
    const headsOf = (layer: nn.Linear) => splitHeads(layer.forward(normed), layer.outFeatures / headWidthIn(c));
    const [query, key, value] = [rotate(headsOf(q_proj)), rotate(headsOf(k_proj)), headsOf(v_proj)];
    const seen = cache?.update(this.index, key, value) ?? [key, value];
    const attended = attend([query, ...seen], { ...mask, dropoutP: this.training ? c.attention_dropout : 0 });
    const middle = tf.add(x, o_proj.forward(attended));
    const y = this.post_attention_layernorm.forward(middle);
    return tf.add(middle, down_proj.forward(tf.mul(c.hidden_act(gate_proj.forward(y)), up_proj.forward(y))));
  }
}

export class LlamaModel extends BaseModel<TextInputs> {
  readonly settings = readConfig(this.config, TABLE);
  private readonly frequencies = rotaryFrequencies(this.config, headWidthIn(this.settings));
  embed_tokens = new nn.Embedding(this.settings.vocab_size, this.settings.hidden_size, {
    paddingIdx: this.settings.pad_token_id,
  });
  layers = Array.from({ length: this.settings.num_hidden_layers }, (_, index) => new LlamaLayer(this.settings, index));
  norm = normOf(this.settings);

  get hiddenSize(): number {
    return this.settings.hidden_size;
  }

  forward(inputs: TextInputs): BaseModelOutput {
    return scoped(() => {
      const rotate = rotation(this.frequencies, positionsOf(this, inputs, { isCausal: true }));
      const [x, mask] = [this.embed_tokens.forward(inputs.inputIds), causalMask(inputs)];
      const hidden = this.throughBlocks(this.layers, x, (layer, input) =>
        layer.forward(input, mask, rotate, inputs.pastKeyValues),
      );
      return { lastHiddenState: this.norm.forward(hidden) };
    });
  }
}

export class LlamaForCausalLM extends CausalLM {
  model = new LlamaModel(this.config);
  lm_head = this.headFor(this.model.embed_tokens, false);
}

export class LlamaForSequenceClassification extends SequenceClassifier {
  model = new LlamaModel(this.config);
  score = new nn.Linear(this.model.hiddenSize, this.numLabels, { bias: false });

  protected logits(inputs: TextInputs): tf.Tensor {
    return this.score.forward(lastToken(this.model.forward(inputs).lastHiddenState, inputs, this.config.pad_token_id));
  }
}

export class LlamaForTokenClassification extends TokenClassifier {
  model = new LlamaModel(this.config);
  dropout = new nn.Dropout(this.model.settings.classifier_dropout ?? this.model.settings.hidden_dropout);
  score = new nn.Linear(this.model.hiddenSize, this.numLabels);

  get classifier(): nn.Linear {
    return this.score;
  }
}
