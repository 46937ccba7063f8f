// The modules that stand in for a layer and add a low-rank update to its result. Their fields have PEFT's names.
import { nn } from '@fulgur/nn';
import { scoped, tf } from '@fulgur/runtime';
import { Conv1D } from '../architectures/conv1d.js';
import type { LoraSettings } from './config.js';

export type Adaptable = nn.Linear | Conv1D | nn.Embedding;

export const isLinear = (module: unknown): module is nn.Linear | Conv1D =>
  module instanceof nn.Linear || module instanceof Conv1D;
export const isAdaptable = (module: unknown): module is Adaptable => isLinear(module) || module instanceof nn.Embedding;

export abstract class LoraLayer<Base extends Adaptable = Adaptable> extends nn.Module {
  protected readonly scaling: number;

  constructor(
    readonly base_layer: Base,
    { r, loraAlpha, useRslora }: LoraSettings,
  ) {
    super();
    this.scaling = loraAlpha / (useRslora ? Math.sqrt(r) : r);
  }

  /** The base layer's weight with the update added. */
  merged(): tf.Tensor {
    const [a, b] = this.factors;
    const update = this.base_layer instanceof nn.Linear ? tf.matMul(b, a) : tf.matMul(a, b, true, true);
    return tf.add(this.base_layer.weight, tf.mul(update, this.scaling));
  }

  /** `[r, inputs]` and `[outputs, r]`. */
  abstract get factors(): [a: tf.Variable, b: tf.Variable];
}

class LoraLinear extends LoraLayer<nn.Linear | Conv1D> {
  lora_dropout;
  lora_A;
  lora_B;

  constructor(base: nn.Linear | Conv1D, settings: LoraSettings) {
    super(base, settings);
    this.lora_dropout = new nn.Dropout(settings.loraDropout);
    this.lora_A = new nn.Linear(base.inFeatures, settings.r, { bias: false });
    this.lora_B = nn.skipInit(() => new nn.Linear(settings.r, base.outFeatures, { bias: false }));
  }

  get factors(): [tf.Variable, tf.Variable] {
    return [this.lora_A.weight, this.lora_B.weight];
  }

  get inFeatures(): number {
    return this.base_layer.inFeatures;
  }

  get outFeatures(): number {
    return this.base_layer.outFeatures;
  }

  forward(x: tf.Tensor): tf.Tensor {
    return scoped(() => {
      const narrow = tf.mul(this.lora_A.forward(this.lora_dropout.forward(x)), this.scaling);
      return tf.add(this.base_layer.forward(x), this.lora_B.forward(narrow));
    });
  }
}

class LoraEmbedding extends LoraLayer<nn.Embedding> {
  lora_embedding_A;
  lora_embedding_B;

  constructor(base: nn.Embedding, settings: LoraSettings) {
    super(base, settings);
    this.lora_embedding_A = nn.parameter([settings.r, base.numEmbeddings]);
    this.lora_embedding_B = nn.parameter([base.embeddingDim, settings.r], (shape) => tf.randomNormal(shape));
  }

  get factors(): [tf.Variable, tf.Variable] {
    return [this.lora_embedding_A, this.lora_embedding_B];
  }

  forward(ids: tf.Tensor): tf.Tensor {
    const { embedding, linear } = nn.functional;
    return scoped(() => {
      const narrow = embedding(ids, tf.transpose(this.lora_embedding_A), { paddingIdx: this.base_layer.paddingIdx });
      return tf.add(this.base_layer.forward(ids), linear(tf.mul(narrow, this.scaling), this.lora_embedding_B));
    });
  }
}

export const adapterFor = (base: Adaptable, settings: LoraSettings): LoraLayer =>
  (isLinear(base) ? new LoraLinear(base, settings) : new LoraEmbedding(base, settings)).train(base.training);
