// RoBERTa is BERT with other positions and another head. XLM-R is RoBERTa with another tokenizer.
import { nn } from '@fulgur/nn';
import { rules, tf } from '@fulgur/runtime';
import { readConfig, setting, type ModelConfig } from '../pretrained/config.js';
import { SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import type { TextInputs } from '../pretrained/inputs.js';
import { firstToken } from './attention.js';
import { BertModel, headDropoutOf } from './bert.js';

const padIdOf = (config: ModelConfig): number =>
  readConfig(config, { pad_token_id: setting.optional(rules.integerFrom(0)) }).pad_token_id ?? 1;

export class RobertaModel extends BertModel {
  constructor(config: ModelConfig, hasPooler = true) {
    super(config.model_type === 'roberta' ? { vocab_size: 50265, ...config } : config, hasPooler, padIdOf(config));
  }

  override get maxPositions(): number {
    return super.maxPositions - padIdOf(this.config) - 1;
  }

  /** Padding takes the pad token's id as its position, and the other tokens count on from there. */
  protected override positions(inputs: TextInputs): tf.Tensor {
    const counted = super.positions(inputs);
    if (inputs.positionIds) return counted;
    const padId = tf.scalar(padIdOf(this.config), 'int32');
    const isReal = inputs.inputIds.notEqual(padId).toInt();
    return tf.cumsum(isReal, 1).mul(isReal).add(padId);
  }
}

export class RobertaForSequenceClassification extends SequenceClassifier {
  roberta = new RobertaModel(this.config, false);
  classifier = {
    dense: new nn.Linear(this.roberta.hiddenSize, this.roberta.hiddenSize),
    dropout: headDropoutOf(this.roberta),
    out_proj: new nn.Linear(this.roberta.hiddenSize, this.numLabels),
  };

  protected logits(inputs: TextInputs): tf.Tensor {
    const { dense, dropout, out_proj } = this.classifier;
    const first = firstToken(this.roberta.forward(inputs).lastHiddenState);
    return out_proj.forward(dropout.forward(dense.forward(dropout.forward(first)).tanh()));
  }
}

export class RobertaForTokenClassification extends TokenClassifier {
  roberta = new RobertaModel(this.config, false);
  dropout = headDropoutOf(this.roberta);
  classifier = new nn.Linear(this.roberta.hiddenSize, this.numLabels);
}

// A saved config names its class.
export class XLMRobertaModel extends RobertaModel {}
export class XLMRobertaForSequenceClassification extends RobertaForSequenceClassification {}
export class XLMRobertaForTokenClassification extends RobertaForTokenClassification {}
