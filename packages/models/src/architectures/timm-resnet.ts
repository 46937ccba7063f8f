// ResNet and ResNeXt, as timm's files have them.
import { nn } from '@fulgur/nn';
import { scoped, tf } from '@fulgur/runtime';
import { setting, type ModelConfig, type Settings } from '../pretrained/config.js';
import { pixelsOf, type ImageInputs } from '../pretrained/inputs.js';
import type { BaseModelOutput } from '../pretrained/model.js';
import { initResNetParameter, paddedConv, stemPool } from './resnet.js';
import { readArguments, TimmClassifier, TimmModel } from './timm.js';

const TABLE = {
  block: setting.oneOf('bottleneck', 'basic'),
  layers: setting.sizes([3, 4, 6, 3]),
  channels: setting.sizes([64, 128, 256, 512]),
  in_chans: setting.size(3),
  cardinality: setting.size(1),
  base_width: setting.size(64),
  stem_type: setting.oneOf('', 'deep'),
  stem_width: setting.size(32),
  avg_down: setting.flag(false),
  global_pool: setting.oneOf('avg'),
};
type ResNetSettings = Settings<typeof TABLE>;

const SIZES = {
  18: { block: 'basic', layers: [2, 2, 2, 2] },
  26: { layers: [2, 2, 2, 2] },
  34: { block: 'basic', layers: [3, 4, 6, 3] },
  50: { layers: [3, 4, 6, 3] },
  101: { layers: [3, 4, 23, 3] },
  152: { layers: [3, 8, 36, 3] },
  200: { layers: [3, 24, 36, 3] },
};

export const RESNETS: Record<string, ModelConfig> = {
  wide_resnet50_2: { ...SIZES[50], base_width: 128 },
  wide_resnet101_2: { ...SIZES[101], base_width: 128 },
  resnext50_32x4d: { ...SIZES[50], cardinality: 32, base_width: 4 },
  resnext101_32x4d: { ...SIZES[101], cardinality: 32, base_width: 4 },
  resnext101_32x8d: { ...SIZES[101], cardinality: 32, base_width: 8 },
  resnext101_64x4d: { ...SIZES[101], cardinality: 64, base_width: 4 },
};
for (const [depth, size] of Object.entries(SIZES)) {
  RESNETS[`resnet${depth}`] = size;
  RESNETS[`resnet${depth}d`] = { ...size, stem_type: 'deep', avg_down: true };
}

function shortcutOf(from: number, to: number, stride: number, averages: boolean): nn.Sequential {
  if (!averages) return new nn.Sequential(paddedConv(from, to, 1, stride), new nn.BatchNorm2d(to));
  const pool = stride === 1 ? new nn.Identity() : new nn.AvgPool2d(2, { ceilMode: true, countIncludePad: false });
  return new nn.Sequential(pool, paddedConv(from, to, 1), new nn.BatchNorm2d(to));
}

function deepStem(from: number, width: number): nn.Sequential {
  const activated = (conv: nn.Conv2d) => [conv, new nn.BatchNorm2d(width), new nn.ReLU()];
  return new nn.Sequential(
    ...activated(paddedConv(from, width, 3, 2)),
    ...activated(paddedConv(width, width, 3)),
    paddedConv(width, 2 * width, 3),
  );
}

class Block extends nn.Module {
  [name: `conv${number}`]: nn.Conv2d;
  [name: `bn${number}`]: nn.BatchNorm2d;
  declare downsample: nn.Sequential | undefined;
  readonly depth: number;
  readonly width: number;

  constructor(from: number, planes: number, stride: number, c: ResNetSettings) {
    super();
    const inner = Math.floor((planes * c.base_width) / 64) * c.cardinality;
    const convs =
      c.block === 'basic'
        ? [paddedConv(from, planes, 3, stride), paddedConv(planes, planes, 3)]
        : [
            paddedConv(from, inner, 1),
            paddedConv(inner, inner, 3, stride, c.cardinality),
            paddedConv(inner, 4 * planes, 1),
          ];
    convs.forEach((conv, at) => {
      this[`conv${at + 1}`] = conv;
      this[`bn${at + 1}`] = new nn.BatchNorm2d(conv.outChannels);
    });
    [this.depth, this.width] = [convs.length, convs.at(-1)!.outChannels];
    if (stride > 1 || from !== this.width) this.downsample = shortcutOf(from, this.width, stride, c.avg_down);
  }

  forward(x: tf.Tensor): tf.Tensor {
    let y = x;
    for (let at = 1; at <= this.depth; at++)
      y = this[`bn${at}`]!.forward(this[`conv${at}`]!.forward(at > 1 ? tf.relu(y) : y));
    return tf.relu(tf.add(y, this.downsample?.forward(x) ?? x));
  }
}

export class TimmResNet extends TimmModel {
  [name: `layer${number}`]: Block[];
  readonly settings = readArguments(this.config, RESNETS[this.config.architecture as string] ?? {}, TABLE);
  conv1;
  bn1;

  constructor(config: ModelConfig) {
    super(config);
    const c = this.settings;
    let width = c.stem_type ? 2 * c.stem_width : 64;
    this.conv1 = c.stem_type ? deepStem(c.in_chans, c.stem_width) : paddedConv(c.in_chans, width, 7, 2);
    this.bn1 = new nn.BatchNorm2d(width);
    c.layers.forEach((length, stage) => {
      this[`layer${stage + 1}`] = Array.from({ length }, (_, at) => {
        const block = new Block(width, c.channels[stage]!, stage > 0 && at === 0 ? 2 : 1, c);
        width = block.width;
        return block;
      });
    });
  }

  get hiddenSize(): number {
    return this.blocks.at(-1)!.width;
  }

  private get blocks(): Block[] {
    return this.settings.layers.flatMap((_, stage) => this[`layer${stage + 1}`]!);
  }

  /** A block's last norm starts at zero, so that the block starts as its shortcut. */
  override initParameter(parameter: tf.Variable): void {
    if (!this.blocks.some((block) => block[`bn${block.depth}`]!.weight === parameter)) initResNetParameter(parameter);
  }

  forward(inputs: ImageInputs): BaseModelOutput {
    return scoped(() => {
      const x = stemPool(tf.relu(this.bn1.forward(this.conv1.forward(pixelsOf(this, inputs, this.settings.in_chans)))));
      const lastHiddenState = this.throughBlocks(this.blocks, x, (block, input) => block.forward(input));
      return { lastHiddenState, poolerOutput: lastHiddenState.mean([1, 2]) };
    });
  }
}

export class TimmResNetForImageClassification extends TimmClassifier {
  constructor(config: ModelConfig) {
    super(new TimmResNet(config), 'fc');
  }
}
