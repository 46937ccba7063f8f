// Networks of the size that people train, in plain tfjs. large_models.py has their twins.
import { gelu, Module, optim, scaledDotProductAttention, tf } from 'fulgur';

const { activation, add, batchNormalization, conv2d, dense, depthwiseConv2d, layerNormalization, reLU } = tf.layers;
const linear = (inputs, units, useBias = true) => dense({ units, useBias, inputShape: [null, inputs] });
const table = (rows, width) => tf.variable(tf.randomNormal([rows, width], 0, 0.02));
const repeat = (length, make) => Array.from({ length }, make);
const mergeHeads = (x) => x.transpose([0, 2, 1, 3]).reshape([x.shape[0], x.shape[2], -1]);

class Block extends Module {
  constructor({ width, heads, causal, dropout = 0.1 }) {
    super();
    Object.assign(this, { heads, causal, dropout });
    [this.norm1, this.norm2] = repeat(2, () => layerNormalization({ inputShape: [null, width], epsilon: 1e-5 }));
    [this.qkv, this.out] = [linear(width, 3 * width), linear(width, width)];
    [this.up, this.down] = [linear(width, 4 * width), linear(4 * width, width)];
  }
  forward(x) {
    const [batch, length] = x.shape;
    const drop = (branch) => (this.dropout ? tf.dropout(branch, this.dropout) : branch);
    const heads = this.qkv.apply(this.norm1.apply(x)).reshape([batch, length, 3, this.heads, -1]);
    const [query, key, value] = tf.unstack(heads.transpose([2, 0, 3, 1, 4]));
    const attended = scaledDotProductAttention(query, key, value, { isCausal: this.causal });
    const y = x.add(drop(this.out.apply(mergeHeads(attended))));
    return y.add(drop(this.down.apply(gelu(this.up.apply(this.norm2.apply(y))))));
  }
}

/** A causal one predicts tokens through its tied embedding. Any other classifies the sequence. */
class Transformer extends Module {
  constructor(size) {
    super();
    this.tokens = table(size.vocabulary, size.width);
    this.positions = table(1024, size.width);
    this.blocks = repeat(size.layers, () => new Block(size));
    if (!size.causal) this.head = dense({ units: 10, inputShape: [size.width] });
  }
  forward(ids) {
    const embedded = this.tokens.gather(ids).add(this.positions.gather(tf.range(0, ids.shape[1], 1, 'int32')));
    const x = this.blocks.reduce((y, block) => block.forward(y), embedded);
    return this.head ? this.head.apply(x.mean(1)) : tf.matMul(x.reshape([-1, x.shape[2]]), this.tokens, false, true);
  }
}

const rmsNorm = (x, gain) => x.mul(x.square().mean(-1, true).add(1e-5).rsqrt()).mul(gain);

class LlamaBlock extends Module {
  gains = repeat(2, () => tf.variable(tf.ones([256])));
  attention = repeat(4, () => linear(256, 256, false));
  mlp = [linear(256, 768, false), linear(256, 768, false), linear(768, 256, false)];

  forward(x, cos, sin) {
    const [[query, key, value, out], [gate, up, down]] = [this.attention, this.mlp];
    const normed = rmsNorm(x, this.gains[0]);
    const split = (projected) => projected.reshape([x.shape[0], x.shape[1], 4, -1]).transpose([0, 2, 1, 3]);
    const heads = (layer) => split(layer.apply(normed));
    const rotate = (head) => {
      const [low, high] = tf.split(head, 2, -1);
      return head.mul(cos).add(tf.concat([high.neg(), low], -1).mul(sin));
    };
    const attended = scaledDotProductAttention(rotate(heads(query)), rotate(heads(key)), heads(value), {
      isCausal: true,
    });
    const y = x.add(out.apply(mergeHeads(attended)));
    const hidden = rmsNorm(y, this.gains[1]);
    const gated = gate.apply(hidden);
    return y.add(down.apply(gated.mul(gated.sigmoid()).mul(up.apply(hidden))));
  }
}

class Llama extends Module {
  tokens = table(2048, 256);
  blocks = repeat(4, () => new LlamaBlock());
  head = linear(256, 2048, false);
  rotation = [tf.randomNormal([256, 64]).cos(), tf.randomNormal([256, 64]).sin()];

  forward(ids) {
    const x = this.blocks.reduce((y, block) => block.forward(y, ...this.rotation), this.tokens.gather(ids));
    return this.head.apply(x).reshape([-1, 2048]);
  }
}

const SAME = { padding: 'same', useBias: false };
const batchNorm = (x) => batchNormalization({ epsilon: 1e-5, momentum: 0.9 }).apply(x);
const conv = (x, filters, kernelSize, strides = 1) =>
  batchNorm(conv2d({ filters, kernelSize, strides, ...SAME }).apply(x));
const relu = (x) => reLU().apply(x);
const relu6 = (x) => activation({ activation: 'relu6' }).apply(x);

function imageClassifier(side, features) {
  const inputs = tf.input({ shape: [side, side, 3] });
  const pooled = tf.layers.globalAveragePooling2d({}).apply(features(inputs));
  return Module.from(tf.model({ inputs, outputs: dense({ units: 10 }).apply(pooled) }));
}

function resnet18(image) {
  const stem = tf.layers.maxPooling2d({ poolSize: 3, strides: 2, padding: 'same' }).apply(relu(conv(image, 64, 7, 2)));
  return [64, 64, 128, 128, 256, 256, 512, 512].reduce((x, filters) => {
    const strides = filters === x.shape[3] ? 1 : 2;
    const branch = conv(relu(conv(x, filters, 3, strides)), filters, 3);
    return relu(add().apply([branch, strides === 1 ? x : conv(x, filters, 1, strides)]));
  }, stem);
}

function mobile(image) {
  const stem = relu6(conv(image, 32, 3, 2));
  return [32, 48, 48, 64, 64, 96, 96].reduce((x, filters) => {
    const strides = filters === x.shape[3] ? 1 : 2;
    const wide = relu6(conv(x, 4 * x.shape[3], 1));
    const branch = conv(relu6(batchNorm(depthwiseConv2d({ kernelSize: 3, strides, ...SAME }).apply(wide))), filters, 1);
    return strides === 1 ? add().apply([x, branch]) : branch;
  }, stem);
}

class Recommender extends Module {
  users = table(200_000, 64);
  items = table(50_000, 64);
  mlp = tf.sequential({ layers: [dense({ units: 128, activation: 'relu', inputShape: [128] }), dense({ units: 10 })] });

  forward(ids) {
    const [user, item] = tf.unstack(ids, 1);
    return this.mlp.apply(tf.concat([this.users.gather(user), this.items.gather(item)], 1));
  }
}

/** A thousand kernels and a thousand biases. */
class ManyTensors extends Module {
  layers = repeat(1000, () => dense({ units: 10, activation: 'tanh', inputShape: [10] }));

  forward(x) {
    // Small branches keep so deep a net's gradients finite.
    return this.layers.reduce((y, layer) => y.add(layer.apply(y).mul(0.01)), x);
  }
}

const ints = (shape, below) => tf.randomUniform(shape, 0, below, 'int32');
const labelled = (x) => [x, ints([x.shape[0]], 10)];
const images = (side) => () => labelled(tf.randomNormal([16, side, side, 3]));
const text = (batch, length, vocabulary) => [ints([batch, length], vocabulary), ints([batch * length], vocabulary)];
const encoder = () => new Transformer({ vocabulary: 30522, width: 384, heads: 12, layers: 6, causal: false });
const decoder = (size) => () => new Transformer({ ...size, causal: true });

/** In the form of models.mjs. Every step has a batch of its own. */
function model(create, batch, steps, warmUp = 3) {
  const network = () => {
    const net = create();
    return { parts: [net], forward: (x) => net.forward(x) };
  };
  const optimizer = (parameters) => new optim.AdamW(parameters, { lr: 1e-4 });
  return { network, batch, steps, warmUp, optimizer, distinctBatches: warmUp + steps };
}

export const LARGE_MODELS = {
  resnet18: model(() => imageClassifier(128, resnet18), images(128), 6),
  mobile: model(() => imageClassifier(96, mobile), images(96), 8),
  encoder: model(encoder, () => labelled(ints([16, 64], 30522)), 6),
  ragged: model(encoder, (step) => labelled(ints([16, 20 + ((step * 17) % 41)], 30522)), 14),
  gpt2: model(decoder({ vocabulary: 50257, width: 768, heads: 12, layers: 6 }), () => text(2, 128, 50257), 4),
  llama: model(
    () => new Llama(),
    () => text(4, 256, 2048),
    8,
  ),
  long: model(decoder({ vocabulary: 256, width: 256, heads: 8, layers: 2, dropout: 0 }), () => text(4, 1024, 256), 4),
  recommender: model(
    () => new Recommender(),
    () => labelled(ints([1024, 2], 50_000)),
    20,
  ),
};

/** The hard cases of a strategy that records steps. They have no twins. */
export const STRATEGY_MODELS = {
  // Each length from 8 to 107 comes once, out of order.
  lengths: model(
    decoder({ vocabulary: 96, width: 64, heads: 4, layers: 2 }),
    (step) => text(8, 8 + ((step * 37) % 100), 96),
    100,
    0,
  ),
  tensors: model(
    () => new ManyTensors(),
    () => labelled(tf.randomNormal([32, 10])),
    10,
  ),
};
