// The small models, for Fulgur and for stock tfjs. lightning_steps.py has their twins.

/** Steps that are run before the clock starts. */
export const WARM_UP = 10;

/**
 * Each network is its `parts`, which hold the weights, and a `forward`. `layerNorm` makes a part with an `apply`, and
 * `causalAttention` takes query, key and value: stock tfjs has no usable form of either.
 */
export function defineModels(tf, { layerNorm, causalAttention }) {
  const { activation, add, batchNormalization, conv2d, dense, embedding, flatten, lstm, maxPooling2d } = tf.layers;
  const built = (inputShape, ...layers) => tf.sequential({ layers: [tf.layers.inputLayer({ inputShape }), ...layers] });
  const whole = (model) => ({ parts: [model], forward: (x) => model.apply(x, { training: true }) });
  const classifier = (inputShape, ...layers) => whole(built(inputShape, ...layers, dense({ units: 10 })));
  const hidden = (units) => dense({ units, activation: 'relu' });
  const stage = (filters) => [conv2d({ filters, kernelSize: 3, activation: 'relu' }), maxPooling2d({ poolSize: 2 })];

  function transformerBlock() {
    const [norm1, norm2] = [layerNorm([64, 128]), layerNorm([64, 128])];
    const [qkv, out] = [384, 128].map((units) => built([64, 128], dense({ units })));
    const [up, down] = [built([64, 128], hidden(512)), built([64, 512], dense({ units: 128 }))];
    const forward = (x) => {
      const heads = qkv.apply(norm1.apply(x)).reshape([-1, 64, 3, 4, 32]).transpose([2, 0, 3, 1, 4]);
      const attended = causalAttention(...tf.unstack(heads));
      const y = x.add(out.apply(attended.transpose([0, 2, 1, 3]).reshape([-1, 64, 128])));
      return y.add(down.apply(up.apply(norm2.apply(y))));
    };
    return { parts: [norm1, norm2, qkv, out, up, down], forward };
  }

  function gpt() {
    const tokens = built([64], embedding({ inputDim: 96, outputDim: 128 }));
    const positions = tf.variable(tf.zeros([64, 128]));
    const blocks = [transformerBlock(), transformerBlock()];
    const head = built([64, 128], dense({ units: 96, useBias: false }));
    const forward = (x) =>
      head.apply(blocks.reduce((y, block) => block.forward(y), tokens.apply(x).add(positions))).reshape([-1, 96]);
    return { parts: [tokens, positions, ...blocks.flatMap(({ parts }) => parts), head], forward };
  }

  function resnet() {
    const normalized = (x) =>
      batchNormalization().apply(conv2d({ filters: 32, kernelSize: 3, padding: 'same', useBias: false }).apply(x));
    const relu = (x) => activation({ activation: 'relu' }).apply(x);
    const block = (x) => relu(add().apply([x, normalized(relu(normalized(x)))]));
    const inputs = tf.input({ shape: [16, 16, 3] });
    const pooled = tf.layers.globalAveragePooling2d({}).apply(block(block(relu(normalized(inputs)))));
    return whole(tf.model({ inputs, outputs: dense({ units: 10 }).apply(pooled) }));
  }

  const ints = (shape, below) => tf.randomUniform(shape, 0, below, 'int32');
  const labelled = (shape) => () => [tf.randomNormal(shape), ints([shape[0]], 10)];
  const recurrent = () => lstm({ units: 128, recurrentActivation: 'sigmoid', recurrentInitializer: 'glorotUniform' });
  return {
    tiny: { steps: 1000, batch: labelled([32, 32]), network: () => classifier([32], hidden(64)) },
    mlp: { steps: 200, batch: labelled([128, 784]), network: () => classifier([784], hidden(512), hidden(256)) },
    cnn: {
      steps: 60,
      batch: labelled([64, 28, 28, 1]),
      network: () => classifier([28, 28, 1], ...stage(32), ...stage(64), flatten(), hidden(128)),
    },
    gpt: { steps: 50, batch: () => [ints([16, 64], 96), ints([16 * 64], 96)], network: gpt },
    lstm: { steps: 50, batch: labelled([32, 32, 32]), network: () => classifier([32, 32], recurrent()) },
    resnet: { steps: 50, batch: labelled([32, 16, 16, 3]), network: resnet },
  };
}

/** A pool of batches, repeated for the warm-up and the timed steps. */
export function batchesFor({ batch, steps, warmUp = WARM_UP, distinctBatches = 10 }) {
  const pool = Array.from({ length: distinctBatches }, (_, index) => batch(index));
  return Array.from({ length: warmUp + steps }, (_, index) => pool[index % pool.length]);
}

/** What every timed process prints last, so that its peak covers the end of the run too. */
export function report(milliseconds, warmUpMilliseconds) {
  const peakMebibytes = process.resourceUsage().maxRSS / 1024;
  console.log(JSON.stringify({ milliseconds, warmUpMilliseconds, peakMebibytes }));
}
