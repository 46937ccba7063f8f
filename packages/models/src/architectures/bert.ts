import { nn } from '@fulgur/nn';
import { rules, scoped, tf } from '@fulgur/runtime';
import { readConfig, setting, type ModelConfig, type Settings } from '../pretrained/config.js';
import { SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import { positionsOf, type TextInputs } from '../pretrained/inputs.js';
import { BaseModel, type BaseModelOutput } from '../pretrained/model.js';
import { attend, firstToken, headWidthOf, paddingMask, splitHeads, type Mask } from './attention.js';

const TABLE = {
  vocab_size: setting.size(30522),
  hidden_size: setting.size(768),
  num_hidden_layers: setting.size(12),
  num_attention_heads: setting.size(12),
  intermediate_size: setting.size(3072),
  hidden_act: setting.activation('gelu'),
  hidden_dropout_prob: setting.probability(0.1),
  attention_probs_dropout_prob: setting.probability(0.1),
  classifier_dropout: setting.optional(rules.fraction),
  max_position_embeddings: setting.size(512),
  type_vocab_size: setting.size(2),
  layer_norm_eps: setting.number(1e-12),
  pad_token_id: setting.optional(rules.integerFrom(0)),
  position_embedding_type: setting.oneOf('absolute'),
  is_decoder: setting.oneOf(false),
  add_cross_attention: setting.oneOf(false),
};
type BertSettings = Settings<typeof TABLE>;

const normOf = (c: BertSettings) => new nn.LayerNorm(c.hidden_size, { eps: c.layer_norm_eps });

class BertOutput extends nn.Module {
  dense: nn.Linear;
  LayerNorm: nn.LayerNorm;
  dropout: nn.Dropout;

  constructor(inFeatures: number, c: BertSettings) {
    super();
    this.dense = new nn.Linear(inFeatures, c.hidden_size);
    this.LayerNorm = normOf(c);
    this.dropout = new nn.Dropout(c.hidden_dropout_prob);
  }

  forward(x: tf.Tensor, residual: tf.Tensor): tf.Tensor {
    return this.LayerNorm.forward(tf.add(this.dropout.forward(this.dense.forward(x)), residual));
  }
}

class BertLayer extends nn.Module {
  attention;
  intermediate;
  output;

  constructor(private readonly settings: BertSettings) {
    super();
    const { hidden_size: width, intermediate_size: wide } = settings;
    headWidthOf(width, settings.num_attention_heads);
    const square = () => new nn.Linear(width, width);
    this.attention = {
      self: { query: square(), key: square(), value: square() },
      output: new BertOutput(width, settings),
    };
    this.intermediate = { dense: new nn.Linear(width, wide) };
    this.output = new BertOutput(wide, settings);
  }

  forward(x: tf.Tensor, mask: Mask): tf.Tensor {
    const { num_attention_heads, attention_probs_dropout_prob, hidden_act } = this.settings;
    const heads = Object.values(this.attention.self).map((layer) => splitHeads(layer.forward(x), num_attention_heads));
    const attended = attend(heads, { ...mask, dropoutP: this.training ? attention_probs_dropout_prob : 0 });
    const middle = this.attention.output.forward(attended, x);
    return this.output.forward(hidden_act(this.intermediate.dense.forward(middle)), middle);
  }
}

export class BertModel extends BaseModel<TextInputs> {
  readonly settings = readConfig(this.config, TABLE);
  embeddings;
  encoder;
  pooler;

  /** `positionPadding` is the row of the positions' table that padding takes, if it has one. */
  constructor(config: ModelConfig, hasPooler = true, positionPadding?: number) {
    super(config);
    const c = this.settings;
    this.embeddings = {
      word_embeddings: new nn.Embedding(c.vocab_size, c.hidden_size, {
        paddingIdx: positionPadding ?? c.pad_token_id ?? 0,
      }),
      position_embeddings: new nn.Embedding(c.max_position_embeddings, c.hidden_size, { paddingIdx: positionPadding }),
      token_type_embeddings: new nn.Embedding(c.type_vocab_size, c.hidden_size),
      LayerNorm: normOf(c),
      dropout: new nn.Dropout(c.hidden_dropout_prob),
    };
    this.encoder = { layer: Array.from({ length: c.num_hidden_layers }, () => new BertLayer(c)) };
    this.pooler = hasPooler ? { dense: new nn.Linear(c.hidden_size, c.hidden_size) } : undefined;
  }

  get hiddenSize(): number {
    return this.settings.hidden_size;
  }

  override get maxPositions(): number {
    return this.settings.max_position_embeddings;
  }

  forward(inputs: TextInputs): BaseModelOutput {
    const { word_embeddings, position_embeddings, token_type_embeddings, LayerNorm, dropout } = this.embeddings;
    return scoped(() => {
      const positions = position_embeddings.forward(this.positions(inputs));
      const types = token_type_embeddings.forward(inputs.tokenTypeIds ?? tf.zeros([1], 'int32'));
      const x = dropout.forward(LayerNorm.forward(word_embeddings.forward(inputs.inputIds).add(types).add(positions)));
      const mask = paddingMask(inputs);
      const lastHiddenState = this.throughBlocks(this.encoder.layer, x, (layer, input) => layer.forward(input, mask));
      return { lastHiddenState, poolerOutput: this.pooler?.dense.forward(firstToken(lastHiddenState)).tanh() };
    });
  }

  protected positions(inputs: TextInputs): tf.Tensor {
    return positionsOf(this, inputs);
  }
}

export const headDropoutOf = ({ settings: c }: BertModel) =>
  new nn.Dropout(c.classifier_dropout ?? c.hidden_dropout_prob);

export class BertForSequenceClassification extends SequenceClassifier {
  bert = new BertModel(this.config);
  dropout = headDropoutOf(this.bert);
  classifier = new nn.Linear(this.bert.hiddenSize, this.numLabels);

  protected logits(inputs: TextInputs): tf.Tensor {
    return this.classifier.forward(this.dropout.forward(this.bert.forward(inputs).poolerOutput!));
  }
}

export class BertForTokenClassification extends TokenClassifier {
  bert = new BertModel(this.config, false);
  dropout = headDropoutOf(this.bert);
  classifier = new nn.Linear(this.bert.hiddenSize, this.numLabels);
}
