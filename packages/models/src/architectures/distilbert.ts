import { nn } from '@fulgur/nn';
import { rules, scoped, tf } from '@fulgur/runtime';
import { readConfig, setting, type Settings } from '../pretrained/config.js';
import { SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import { positionsOf, type TextInputs } from '../pretrained/inputs.js';
import { BaseModel, type BaseModelOutput } from '../pretrained/model.js';
import { attend, firstToken, headWidthOf, paddingMask, splitHeads, type Mask } from './attention.js';

const TABLE = {
  vocab_size: setting.size(30522),
  max_position_embeddings: setting.size(512),
  sinusoidal_pos_embds: setting.flag(false),
  n_layers: setting.size(6),
  n_heads: setting.size(12),
  dim: setting.size(768),
  hidden_dim: setting.size(3072),
  dropout: setting.probability(0.1),
  attention_dropout: setting.probability(0.1),
  seq_classif_dropout: setting.probability(0.2),
  activation: setting.activation('gelu'),
  pad_token_id: setting.optional(rules.integerFrom(0)),
};

const normOf = (width: number) => new nn.LayerNorm(width, { eps: 1e-12 });

class DistilBertLayer extends nn.Module {
  attention;
  sa_layer_norm;
  ffn;
  output_layer_norm;

  constructor(private readonly settings: Settings<typeof TABLE>) {
    super();
    const { dim, hidden_dim, n_heads, dropout } = settings;
    headWidthOf(dim, n_heads);
    const square = () => new nn.Linear(dim, dim);
    this.attention = { q_lin: square(), k_lin: square(), v_lin: square(), out_lin: square() };
    this.sa_layer_norm = normOf(dim);
    this.ffn = {
      lin1: new nn.Linear(dim, hidden_dim),
      lin2: new nn.Linear(hidden_dim, dim),
      dropout: new nn.Dropout(dropout),
    };
    this.output_layer_norm = normOf(dim);
  }

  forward(x: tf.Tensor, mask: Mask): tf.Tensor {
    const { n_heads, attention_dropout, activation } = this.settings;
    const [{ q_lin, k_lin, v_lin, out_lin }, { lin1, lin2, dropout }] = [this.attention, this.ffn];
    const heads = [q_lin, k_lin, v_lin].map((layer) => splitHeads(layer.forward(x), n_heads));
    const attended = attend(heads, { ...mask, dropoutP: this.training ? attention_dropout : 0 });
    const middle = this.sa_layer_norm.forward(tf.add(out_lin.forward(attended), x));
    return this.output_layer_norm.forward(
      tf.add(dropout.forward(lin2.forward(activation(lin1.forward(middle)))), middle),
    );
  }
}

export class DistilBertModel extends BaseModel<TextInputs> {
  readonly settings = readConfig(this.config, TABLE);
  embeddings = {
    word_embeddings: new nn.Embedding(this.settings.vocab_size, this.settings.dim, {
      paddingIdx: this.settings.pad_token_id ?? 0,
    }),
    position_embeddings: new nn.Embedding(this.settings.max_position_embeddings, this.settings.dim),
    LayerNorm: normOf(this.settings.dim),
    dropout: new nn.Dropout(this.settings.dropout),
  };
  transformer = { layer: Array.from({ length: this.settings.n_layers }, () => new DistilBertLayer(this.settings)) };

  get hiddenSize(): number {
    return this.settings.dim;
  }

  override get maxPositions(): number {
    return this.settings.max_position_embeddings;
  }

  forward(inputs: TextInputs): BaseModelOutput {
    const { word_embeddings, position_embeddings, LayerNorm, dropout } = this.embeddings;
    return scoped(() => {
      const positions = position_embeddings.forward(positionsOf(this, inputs));
      const x = dropout.forward(LayerNorm.forward(word_embeddings.forward(inputs.inputIds).add(positions)));
      const mask = paddingMask(inputs);
      return {
        lastHiddenState: this.throughBlocks(this.transformer.layer, x, (layer, input) => layer.forward(input, mask)),
      };
    });
  }

  override initParameter(parameter: tf.Variable, owner: nn.Module, name: string): void {
    const { sinusoidal_pos_embds, dim } = this.settings;
    if (!sinusoidal_pos_embds || owner !== this.embeddings.position_embeddings)
      return super.initParameter(parameter, owner, name);
    const wave = (position: number, at: number) =>
      (at % 2 ? Math.cos : Math.sin)(position / 10000 ** ((at - (at % 2)) / dim));
    const values = Float32Array.from({ length: parameter.size }, (_, index) =>
      wave(Math.floor(index / dim), index % dim),
    );
    parameter.assign(tf.tensor(values, parameter.shape));
  }
}

export class DistilBertForSequenceClassification extends SequenceClassifier {
  distilbert = new DistilBertModel(this.config);
  pre_classifier = new nn.Linear(this.distilbert.hiddenSize, this.distilbert.hiddenSize);
  classifier = new nn.Linear(this.distilbert.hiddenSize, this.numLabels);
  dropout = new nn.Dropout(this.distilbert.settings.seq_classif_dropout);

  protected logits(inputs: TextInputs): tf.Tensor {
    const first = firstToken(this.distilbert.forward(inputs).lastHiddenState);
    return this.classifier.forward(this.dropout.forward(this.pre_classifier.forward(first).relu()));
  }
}

export class DistilBertForTokenClassification extends TokenClassifier {
  distilbert = new DistilBertModel(this.config);
  dropout = new nn.Dropout(this.distilbert.settings.dropout);
  classifier = new nn.Linear(this.distilbert.hiddenSize, this.numLabels);
}
