// ResNet, as transformers' files have it.
import { nn } from '@fulgur/nn';
import { scoped, tf } from '@fulgur/runtime';
import {
  readConfig,
  setting,
  unsupported,
  type Activation,
  type ModelConfig,
  type Settings,
} from '../pretrained/config.js';
import { ImageClassifier } from '../pretrained/heads.js';
import { pixelsOf, type ImageInputs } from '../pretrained/inputs.js';
import { BaseModel, type BaseModelOutput } from '../pretrained/model.js';

const TABLE = {
  num_channels: setting.size(3),
  embedding_size: setting.size(64),
  hidden_sizes: setting.sizes([256, 512, 1024, 2048]),
  depths: setting.sizes([3, 4, 6, 3]),
  layer_type: setting.oneOf('bottleneck', 'basic'),
  hidden_act: setting.activation('relu'),
  downsample_in_first_stage: setting.flag(false),
  downsample_in_bottleneck: setting.flag(false),
};

export const paddedConv = (from: number, to: number, size: number, stride = 1, groups = 1) =>
  new nn.Conv2d(from, to, size, { stride, groups, padding: Math.floor(size / 2), bias: false });

export const stemPool = (x: tf.Tensor): tf.Tensor => nn.functional.maxPool2d(x, 3, { stride: 2, padding: 1 });

/** He's first values for a convolution, by its fan-out, and PyTorch's for the rest. */
export function initResNetParameter(parameter: tf.Variable): void {
  if (parameter.rank < 4) return nn.resetParameter(parameter);
  parameter.assign(tf.randomNormal(parameter.shape, 0, Math.sqrt((2 * parameter.shape[1]!) / parameter.size)));
}

class ConvLayer extends nn.Module {
  convolution;
  normalization;

  constructor(
    from: number,
    to: number,
    size: number,
    stride: number,
    private readonly activation?: Activation,
  ) {
    super();
    this.convolution = paddedConv(from, to, size, stride);
    this.normalization = new nn.BatchNorm2d(to);
  }

  forward(x: tf.Tensor): tf.Tensor {
    const y = this.normalization.forward(this.convolution.forward(x));
    return this.activation?.(y) ?? y;
  }
}

class ResNetLayer extends nn.Module {
  shortcut;
  layer;

  constructor(
    from: number,
    to: number,
    stride: number,
    private readonly settings: Settings<typeof TABLE>,
  ) {
    super();
    // transformers applies the config's activation only after the sum.
    const [{ relu }, narrow] = [nn.functional, Math.floor(to / 4)];
    const [early, late] = settings.downsample_in_bottleneck ? [stride, 1] : [1, stride];
    this.shortcut = from === to && stride === 1 ? undefined : new ConvLayer(from, to, 1, stride);
    this.layer =
      settings.layer_type === 'basic'
        ? new nn.Sequential(new ConvLayer(from, to, 3, stride, relu), new ConvLayer(to, to, 3, 1))
        : new nn.Sequential(
            new ConvLayer(from, narrow, 1, early, relu),
            new ConvLayer(narrow, narrow, 3, late, relu),
            new ConvLayer(narrow, to, 1, 1),
          );
  }

  forward(x: tf.Tensor): tf.Tensor {
    return this.settings.hidden_act(tf.add(this.layer.forward(x), this.shortcut?.forward(x) ?? x));
  }
}

export class ResNetModel extends BaseModel<ImageInputs> {
  readonly settings = readConfig(this.config, TABLE);
  embedder;
  encoder;

  constructor(config: ModelConfig) {
    super(config);
    const c = this.settings;
    if (c.depths.length !== c.hidden_sizes.length)
      throw unsupported('depths', c.depths, 'one for each of hidden_sizes');
    this.embedder = { embedder: new ConvLayer(c.num_channels, c.embedding_size, 7, 2, c.hidden_act) };
    const stages = c.hidden_sizes.map((width, stage) => {
      const [from, stride] = [
        c.hidden_sizes[stage - 1] ?? c.embedding_size,
        stage > 0 || c.downsample_in_first_stage ? 2 : 1,
      ];
      const layerAt = (at: number) =>
        at === 0 ? new ResNetLayer(from, width, stride, c) : new ResNetLayer(width, width, 1, c);
      return { layers: Array.from({ length: c.depths[stage]! }, (_, at) => layerAt(at)) };
    });
    this.encoder = { stages };
  }

  get hiddenSize(): number {
    return this.settings.hidden_sizes.at(-1)!;
  }

  override initParameter(parameter: tf.Variable): void {
    initResNetParameter(parameter);
  }

  forward(inputs: ImageInputs): BaseModelOutput {
    return scoped(() => {
      const x = stemPool(this.embedder.embedder.forward(pixelsOf(this, inputs, this.settings.num_channels)));
      const layers = this.encoder.stages.flatMap((stage) => stage.layers);
      const lastHiddenState = this.throughBlocks(layers, x, (layer, input) => layer.forward(input));
      return { lastHiddenState, poolerOutput: lastHiddenState.mean([1, 2]) };
    });
  }
}

export class ResNetForImageClassification extends ImageClassifier {
  resnet = new ResNetModel(this.config);
  classifier = new nn.Sequential(new nn.Identity(), new nn.Linear(this.resnet.hiddenSize, this.numLabels));

  protected logits(inputs: ImageInputs): tf.Tensor {
    return this.classifier.forward(this.resnet.forward(inputs).poolerOutput!);
  }
}
