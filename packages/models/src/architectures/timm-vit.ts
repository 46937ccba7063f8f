// The vision transformer, as timm's files have it.
import { nn } from '@fulgur/nn';
import { scoped, tf } from '@fulgur/runtime';
import { setting, type ModelConfig, type Settings } from '../pretrained/config.js';
import { pixelsOf, type ImageInputs } from '../pretrained/inputs.js';
import type { BaseModelOutput } from '../pretrained/model.js';
import { attend, firstToken, headWidthOf, splitHeads } from './attention.js';
import { readArguments, TimmClassifier, TimmModel } from './timm.js';
import { patchCount, sides, tokenParameter, tokensOf } from './vit.js';

const TABLE = {
  img_size: sides(224),
  patch_size: sides(16),
  in_chans: setting.size(3),
  embed_dim: setting.size(768),
  depth: setting.size(12),
  num_heads: setting.size(12),
  mlp_ratio: setting.number(4),
  global_pool: setting.oneOf('token'),
};

const SIZES = {
  tiny: { embed_dim: 192, num_heads: 3 },
  small: { embed_dim: 384, num_heads: 6 },
  base: {},
  large: { embed_dim: 1024, depth: 24, num_heads: 16 },
};

export const VITS: Record<string, ModelConfig> = {};
for (const [name, size] of Object.entries(SIZES)) {
  for (const img_size of [224, 384]) {
    for (const patch_size of [8, 16, 32])
      VITS[`vit_${name}_patch${patch_size}_${img_size}`] = { ...size, patch_size, img_size };
  }
  if (name !== 'large') VITS[`deit_${name}_patch16_224`] = size;
}

const normOf = (width: number) => new nn.LayerNorm(width, { eps: 1e-6 });

class Block extends nn.Module {
  norm1;
  attn;
  norm2;
  mlp;

  constructor(private readonly settings: Settings<typeof TABLE>) {
    super();
    const [width, wide] = [settings.embed_dim, Math.floor(settings.embed_dim * settings.mlp_ratio)];
    headWidthOf(width, settings.num_heads);
    this.norm1 = normOf(width);
    this.attn = { qkv: new nn.Linear(width, 3 * width), proj: new nn.Linear(width, width) };
    this.norm2 = normOf(width);
    this.mlp = { fc1: new nn.Linear(width, wide), fc2: new nn.Linear(wide, width) };
  }

  forward(x: tf.Tensor): tf.Tensor {
    const heads = tf
      .split(this.attn.qkv.forward(this.norm1.forward(x)), 3, 2)
      .map((part) => splitHeads(part, this.settings.num_heads));
    const middle = tf.add(x, this.attn.proj.forward(attend(heads, {})));
    return tf.add(middle, this.mlp.fc2.forward(nn.functional.gelu(this.mlp.fc1.forward(this.norm2.forward(middle)))));
  }
}

export class TimmViT extends TimmModel {
  readonly settings = readArguments(this.config, VITS[this.config.architecture as string] ?? {}, TABLE);
  cls_token = tokenParameter(1, this.hiddenSize);
  pos_embed = tokenParameter(1 + patchCount(this.settings.img_size, this.settings.patch_size), this.hiddenSize);
  patch_embed = {
    proj: new nn.Conv2d(this.settings.in_chans, this.hiddenSize, this.settings.patch_size, {
      stride: this.settings.patch_size,
    }),
  };
  blocks = Array.from({ length: this.settings.depth }, () => new Block(this.settings));
  norm = normOf(this.hiddenSize);

  get hiddenSize(): number {
    return this.settings.embed_dim;
  }

  forward(inputs: ImageInputs): BaseModelOutput {
    return scoped(() => {
      const patches = this.patch_embed.proj.forward(
        pixelsOf(this, inputs, this.settings.in_chans, this.settings.img_size),
      );
      const x = tokensOf(patches, this.cls_token).add(this.pos_embed);
      const lastHiddenState = this.norm.forward(
        this.throughBlocks(this.blocks, x, (block, input) => block.forward(input)),
      );
      return { lastHiddenState, poolerOutput: firstToken(lastHiddenState) };
    });
  }
}

export class TimmViTForImageClassification extends TimmClassifier {
  constructor(config: ModelConfig) {
    super(new TimmViT(config), 'head');
  }
}
