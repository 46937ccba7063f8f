"""Records small Keras models: each one's config and weight names as Keras writes them, its outputs and its gradients.

python scripts/reference/keras_layers.py | gzip -9n > packages/runtime/test/layers/fixtures/keras.json.gz

Needs `pip install tensorflow keras tf_keras`. A weight, or an input given as a shape, is sin(i * i + its position) at
flat index i, with inputs counted from 1 and weights from 10; a variance is the square of that.
Each output is weighted by cos(0), cos(1), ... and all are summed to
give the gradients. A case is run by Keras 3 and by Keras 2 (tf_keras), unless it names one of them.
"""
import json

import keras
import numpy as np
import tensorflow as tf
import tf_keras

ROW, SEQ, IMAGE, VOLUME, FILM = (2, 3), (2, 4, 3), (1, 5, 4, 2), (1, 3, 4, 3, 2), (1, 2, 4, 3, 2)
IDS, OTHER_IDS = [[3, 1, 0, 0], [0, 2, 0, 4]], [[1, 0, 2, 0], [4, 4, 3, 0]]
GAPS = [[[0.5, -1.0], [0.0, 0.0], [2.0, 0.0], [0.0, 0.0]], [[0.0, 0.0], [1.0, 1.0], [1.0, -0.5], [0.3, 0.2]]]
FIRST = dict(data_format="channels_first")
SEQUENCES = dict(return_sequences=True)
CASES = []
K = L = None  # The Keras that is being recorded, and its layers.


def graph(title, inputs, connect, only=None, training=False):
    CASES.append((title, inputs, connect, only, training))


def alone(name, inputs, *variants, only=None, training=False, **common):
    for variant in variants or [{}]:
        options = {**common, **variant}
        title = " ".join([name, *(f"{key}={value}" for key, value in options.items())]) + " in training" * training
        call = lambda *xs, options=options: getattr(L, name)(**options)(xs[0] if len(xs) == 1 else list(xs))
        graph(f"{title} on {inputs}", inputs, call, only, training)


def embed(ids):
    return L.Embedding(5, 3, mask_zero=True)(ids)


def read(x, **options):
    return L.SimpleRNN(2, **options)(x)


def model_of(shape, connect):
    x = K.Input(shape)
    return K.Model(x, connect(x))


for name in "elu selu relu sigmoid hard_sigmoid softplus softsign tanh softmax log_softmax gelu swish mish".split():
    alone("Activation", [ROW], activation=name)
alone("Activation", [ROW], activation="relu6", only=3)
alone("Dense", [SEQ], {}, dict(use_bias=False, activation="elu"), dict(kernel_regularizer="l2", bias_regularizer="l1"), units=2)
alone("ReLU", [SEQ], {}, dict(max_value=0.5), dict(negative_slope=0.2), dict(threshold=0.3, negative_slope=0.1, max_value=0.8))
alone("LeakyReLU", [ROW], negative_slope=0.1, only=3)
alone("LeakyReLU", [ROW], alpha=0.1, only=2)
alone("PReLU", [SEQ], {}, dict(shared_axes=[1]))
alone("ELU", [ROW], {}, dict(alpha=0.5))
alone("ThresholdedReLU", [ROW], theta=0.3, only=2)
alone("Softmax", [SEQ], {}, dict(axis=1), dict(axis=[1, 2]))

WINDOWS = [{}, dict(strides=2, padding="same"), dict(dilation_rate=2), dict(dilation_rate=2, padding="same")]
WINDOWS += [dict(use_bias=False, activation="relu"), dict(activation="tanh", **FIRST)]
alone("Conv1D", [(1, 5, 4)], *WINDOWS, dict(groups=2), dict(padding="causal", dilation_rate=2), filters=2, kernel_size=2)
alone("Conv2D", [IMAGE], *WINDOWS, dict(groups=2), filters=2, kernel_size=2)
alone("Conv3D", [VOLUME], *WINDOWS, dict(groups=2), filters=2, kernel_size=2)
alone("Conv2DTranspose", [(1, 3, 2, 2)], *WINDOWS, dict(strides=3), filters=2, kernel_size=2)
alone("Conv3DTranspose", [(1, 2, 2, 2, 2)], *WINDOWS, filters=1, kernel_size=2)
alone("DepthwiseConv2D", [IMAGE], *WINDOWS, dict(depth_multiplier=2), kernel_size=2)
alone("SeparableConv2D", [IMAGE], *WINDOWS, dict(depth_multiplier=2), filters=3, kernel_size=2)
for kind in ["Max", "Average"]:
    for rank, shape in enumerate([SEQ, IMAGE, VOLUME], 1):
        alone(f"{kind}Pooling{rank}D", [shape], {}, dict(strides=1, padding="same"), FIRST, pool_size=2)
        if rank < 3:
            alone(f"Global{kind}Pooling{rank}D", [shape], {}, dict(keepdims=True), FIRST, dict(keepdims=True, **FIRST))

alone("Cropping2D", [IMAGE], {}, FIRST, cropping=((1, 0), (0, 1)))
alone("ZeroPadding2D", [(1, 2, 2, 2)], {}, FIRST, padding=((1, 0), (0, 2)))
alone("UpSampling2D", [(1, 2, 2, 2)], {}, FIRST, size=(2, 3))
alone("Flatten", [IMAGE], {}, FIRST)
alone("Reshape", [SEQ], target_shape=(-1, 2))
alone("Permute", [SEQ], dims=(2, 1))
alone("RepeatVector", [ROW], n=2)
alone("Rescaling", [ROW], scale=2.0, offset=-1.0)
alone("CenterCrop", [IMAGE], dict(height=2, width=3), dict(height=3, width=2), dict(height=6, width=3))
alone("Resizing", [IMAGE], {}, dict(interpolation="nearest"), dict(crop_to_aspect_ratio=True), height=3, width=6)
alone("RandomWidth", [IMAGE], factor=0.5, only=2)
alone("CategoryEncoding", [IDS], dict(output_mode="multi_hot"), dict(output_mode="count"), num_tokens=5)
alone("CategoryEncoding", [[[1], [3]]], output_mode="one_hot", num_tokens=5, only=2)
alone("Embedding", [IDS], input_dim=5, output_dim=2)
alone("Masking", [GAPS], {}, dict(mask_value=1.0))
for name in ["Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout"]:
    alone(name, [SEQ], rate=0.5)
alone("GaussianNoise", [ROW], stddev=0.5)
for training in [False, True]:
    alone("BatchNormalization", [SEQ], {}, dict(axis=1, epsilon=0.1), dict(center=False, scale=False), training=training)
alone("LayerNormalization", [SEQ], {}, dict(axis=1, epsilon=0.1), dict(axis=[1, 2]), dict(center=False, scale=False))

for name in ["Add", "Multiply", "Average", "Maximum", "Minimum"]:
    alone(name, [SEQ, (2, 1, 3), ROW])
alone("Concatenate", [SEQ, SEQ], {}, dict(axis=1), dict(axis=-2))
alone("Dot", [SEQ, SEQ], dict(axes=1), dict(axes=-1, normalize=True))
alone("Dot", [ROW, SEQ], axes=(1, 2))
alone("Dot", [SEQ, ROW], axes=(2, 1))
alone("Dot", [ROW, ROW], axes=1)

RUNS = [{}, dict(go_backwards=True, return_state=True, **SEQUENCES), dict(use_bias=False, activation="relu")]
for name in ["SimpleRNN", "GRU", "LSTM"]:
    alone(name, [SEQ], *RUNS, units=2)
    graph(f"{name}Cell", [SEQ], lambda x, name=name: L.RNN(getattr(L, f"{name}Cell")(2))(x))
    for options in [RUNS[1], dict(zero_output_for_mask=True, **SEQUENCES)]:
        graph(f"masked {name} {options}", [IDS], lambda x, name=name, options=options: getattr(L, name)(2, **options)(embed(x)))
alone("GRU", [SEQ], {}, dict(recurrent_activation="hard_sigmoid"), reset_after=False, units=2)
graph("stacked cells", [SEQ], lambda x: L.RNN([L.LSTMCell(2, name="a"), L.GRUCell(3, name="b")], **SEQUENCES)(x))
alone("ConvLSTM2D", [FILM], *RUNS[:2], *WINDOWS[1:3], FIRST, filters=1, kernel_size=2)
for mode in ["concat", "sum", "mul", "ave", None]:
    graph(f"masked Bidirectional {mode}", [IDS], lambda x, mode=mode: L.Bidirectional(L.SimpleRNN(2, **SEQUENCES), mode)(embed(x)))
graph("Bidirectional states", [SEQ, ROW, ROW], lambda x, *s: L.Bidirectional(L.GRU(3, return_state=True))(x, initial_state=list(s)))
graph("TimeDistributed", [FILM], lambda x: L.TimeDistributed(L.Conv2D(1, 2))(x))

MIDDLES = dict(Dense=dict(units=2), LeakyReLU={}, ELU={}, ReLU={}, Dropout=dict(rate=0.5), LayerNormalization={})
MIDDLES.update(BatchNormalization={}, Conv1D=dict(filters=2, kernel_size=1))
for name, options in MIDDLES.items():
    graph(f"a mask before {name}", [IDS], lambda x, name=name, options=options: read(getattr(L, name)(**options)(embed(x))))
# Keras 3.16 drops a mask after a recurrent layer, and at one that is given a state.
graph("a mask before SimpleRNN", [IDS], lambda x: read(read(embed(x), **SEQUENCES)), only=2)
graph("a mask from Masking", [GAPS], lambda x: read(L.Masking()(x), **SEQUENCES))
graph("a masked average", [IDS], lambda x: L.GlobalAveragePooling1D()(embed(x)))
graph("a mask ends at an encoder", [IDS], lambda x: read(L.RepeatVector(3)(read(embed(x))), **SEQUENCES))
graph("a mask stays on its branch", [IDS, SEQ], lambda x, y: [read(embed(x)), read(y)])
graph("a mask enters a model", [IDS], lambda x: model_of((4, 3), read)(embed(x)))
graph("a mask leaves a model", [IDS], lambda x: read(model_of((4,), embed)(x)), only=2)
graph("a mask enters a Sequential", [IDS], lambda x: K.Sequential([K.Input((4, 3)), L.SimpleRNN(2)])(embed(x)))
graph("a mask through TimeDistributed", [IDS], lambda x: read(L.TimeDistributed(L.Dense(2))(embed(x))), only=2)
graph("masks of words in sentences", [[IDS + [[0] * 4]]], lambda x: read(L.TimeDistributed(L.SimpleRNN(2))(embed(x))), only=2)
graph("masked steps after a given state", [IDS, (2, 2)], lambda x, s: L.SimpleRNN(2, **SEQUENCES)(embed(x), initial_state=s), only=2)
graph("a state stays with its layer", [SEQ, (2, 2)], lambda x, s: read(L.GRU(2, **SEQUENCES)(x, initial_state=s)), training=True)
# Keras 3 joins masks by "or". tfjs was written after Keras 2, which joins them by "and".
for name in ["Add", "Multiply", "Concatenate"]:
    graph(f"two masks in {name}", [IDS, OTHER_IDS], lambda x, y, name=name: read(getattr(L, name)()([embed(x), embed(y)])), only=2)
    graph(f"one mask in {name}", [SEQ, IDS], lambda x, y, name=name: read(getattr(L, name)()([x, embed(y)])), only=2)
graph("masks joined along time", [IDS, OTHER_IDS], lambda x, y: read(L.Concatenate(axis=1)([embed(x), embed(y)])), only=2)
graph("a layer called with training=False", [SEQ], lambda x: L.BatchNormalization()(x, training=False), only=2, training=True)


def shared(x, y):
    table, reader = L.Embedding(5, 3, mask_zero=True), L.GRU(2)
    return [reader(table(x)), reader(table(y))]


def shared_model(x, y):
    inner = model_of((3,), L.Dense(2))
    return L.Add()([inner(x), inner(y)])


def translator(x, y):
    _, *states = L.LSTM(2, return_state=True)(embed(x))
    return L.LSTM(2, **SEQUENCES)(embed(y), initial_state=states)


graph("shared layers", [IDS, OTHER_IDS], shared)
graph("a shared model", [ROW, ROW], shared_model)
graph("an encoder and a decoder", [IDS, OTHER_IDS], translator, only=2)
graph("a Sequential", [IDS], lambda x: K.Sequential([K.Input((4,)), L.Embedding(5, 3, mask_zero=True), L.LSTM(2), L.Dense(1)]))


def wave(shape, position):
    return np.sin(np.arange(np.prod(shape), dtype=np.float64) ** 2 + position).reshape(shape).astype(np.float32)


def flat(tensor):
    return [round(float(value), 6) for value in np.ravel(tf.convert_to_tensor(tensor))]


def record(inputs, connect, training):
    K.backend.clear_session()
    xs = [tf.constant(wave(x, i) if isinstance(x, tuple) else x) for i, x in enumerate(inputs, 1)]
    symbols = [K.Input(tuple(x.shape[1:]), dtype=x.dtype.name) for x in xs]
    made = connect(*symbols)
    unwrap = lambda items: items[0] if len(items) == 1 else items
    model = made if isinstance(made, K.Model) else K.Model(unwrap(symbols), unwrap(tf.nest.flatten(made)))
    names = [getattr(weight, "path", weight.name).removesuffix(":0") for weight in model.weights]
    for position, (name, weight) in enumerate(zip(names, model.weights), 10):
        weight.assign(wave(tuple(weight.shape), position) ** (2 if "variance" in name else 1))
    sources = [x for x, given in zip(xs, inputs) if isinstance(given, tuple)]
    variables = [weight.value if K is keras else weight for weight in model.weights]

    # TensorFlow's own CPU kernels lack channels first, groups and some dilations. XLA has them all.
    def run():
        with tf.GradientTape() as tape:
            tape.watch(sources)
            ys = tf.nest.flatten(model(unwrap(xs), training=training))
            total = sum(tf.reduce_sum(tf.reshape(y, [-1]) * np.cos(np.arange(np.prod(y.shape)), dtype=np.float32)) for y in ys)
            total += sum(model.losses)
        return ys, tape.gradient(total, sources + variables, unconnected_gradients="zero")

    try:
        ys, gradients = run()
    except (tf.errors.OpError, ValueError):
        ys, gradients = tf.function(run, jit_compile=True, autograph=False)()
    return {
        "topology": json.loads(model.to_json()),
        "training": training,
        "inputs": [{"shape": x} if isinstance(x, tuple) else {"values": x} for x in inputs],
        "weights": [{"name": name, "shape": list(weight.shape)} for name, weight in zip(names, model.weights)],
        "outputs": [{"shape": list(y.shape), "values": flat(y)} for y in ys],
        "gradients": [flat(gradient) for gradient in gradients],
    }


lines = []
for version, K in [(3, keras), (2, tf_keras)]:
    L = K.layers
    for title, inputs, connect, only, training in CASES:
        if only in (None, version):
            case = record(inputs, connect, training)
            lines.append(f"{json.dumps(f'Keras {version}: {title}')}:{json.dumps(case, separators=(',', ':'))}")
print("{\n" + ",\n".join(lines) + "\n}")
