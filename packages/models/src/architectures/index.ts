// The architectures of each task, by the `model_type` of their configs.
import { AutoClass } from '../pretrained/auto.js';
import type { CausalLM } from '../pretrained/causal-lm.js';
import type { ImageClassifier, SequenceClassifier, TokenClassifier } from '../pretrained/heads.js';
import type { ImageInputs, TextInputs } from '../pretrained/inputs.js';
import type { BaseModel } from '../pretrained/model.js';
import * as bert from './bert.js';
import * as distilbert from './distilbert.js';
import * as gpt2 from './gpt2.js';
import * as llama from './llama.js';
import * as resnet from './resnet.js';
import * as roberta from './roberta.js';
import { RESNETS, TimmResNet, TimmResNetForImageClassification } from './timm-resnet.js';
import { TimmViT, TimmViTForImageClassification, VITS } from './timm-vit.js';
import * as vit from './vit.js';

const forEach = <Class>(variants: object, architecture: Class): Record<string, Class> =>
  Object.fromEntries(Object.keys(variants).map((name) => [name, architecture]));

/** Makes models without a head, which give `lastHiddenState`. */
export const AutoModel = new AutoClass<BaseModel<TextInputs | ImageInputs>>('AutoModel', {
  bert: bert.BertModel,
  distilbert: distilbert.DistilBertModel,
  gpt2: gpt2.GPT2Model,
  llama: llama.LlamaModel,
  resnet: resnet.ResNetModel,
  roberta: roberta.RobertaModel,
  vit: vit.ViTModel,
  'xlm-roberta': roberta.XLMRobertaModel,
  ...forEach(RESNETS, TimmResNet),
  ...forEach(VITS, TimmViT),
});

/** Makes models that classify or score whole texts. */
export const AutoModelForSequenceClassification = new AutoClass<SequenceClassifier>(
  'AutoModelForSequenceClassification',
  {
    bert: bert.BertForSequenceClassification,
    distilbert: distilbert.DistilBertForSequenceClassification,
    gpt2: gpt2.GPT2ForSequenceClassification,
    llama: llama.LlamaForSequenceClassification,
    roberta: roberta.RobertaForSequenceClassification,
    'xlm-roberta': roberta.XLMRobertaForSequenceClassification,
  },
);

/** Makes models that classify each token. */
export const AutoModelForTokenClassification = new AutoClass<TokenClassifier>('AutoModelForTokenClassification', {
  bert: bert.BertForTokenClassification,
  distilbert: distilbert.DistilBertForTokenClassification,
  gpt2: gpt2.GPT2ForTokenClassification,
  llama: llama.LlamaForTokenClassification,
  roberta: roberta.RobertaForTokenClassification,
  'xlm-roberta': roberta.XLMRobertaForTokenClassification,
});

/** Makes models that predict the next token. */
export const AutoModelForCausalLM = new AutoClass<CausalLM>('AutoModelForCausalLM', {
  gpt2: gpt2.GPT2LMHeadModel,
  llama: llama.LlamaForCausalLM,
});

/** Makes models that classify pictures. */
export const AutoModelForImageClassification = new AutoClass<ImageClassifier>('AutoModelForImageClassification', {
  resnet: resnet.ResNetForImageClassification,
  vit: vit.ViTForImageClassification,
  ...forEach(RESNETS, TimmResNetForImageClassification),
  ...forEach(VITS, TimmViTForImageClassification),
});
