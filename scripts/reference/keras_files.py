"""Records what tensorflowjs's converter makes of Keras 3's two file formats, and what the models compute.

python scripts/reference/keras_files.py | gzip -9n > packages/runtime/test/layers/fixtures/converted.json.gz

Install tensorflowjs with --no-deps. What its other converters import is stood in for here.
"""

import base64
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import MagicMock

import keras
import numpy as np
from keras import layers

for unused in ["tensorflow_decision_forests", "tensorflow_hub", "jax", "jax.experimental", "flax", "pkg_resources"]:
    sys.modules.setdefault(unused, MagicMock())
from tensorflowjs.converters import converter

rng = np.random.default_rng(0)


def images():
    x = keras.Input((6, 6, 2))
    # The two names are one in camel case.
    y = layers.BatchNormalization()(layers.Conv2D(3, 3, name="Conv1")(x))
    y = layers.Add()([y, layers.Conv2D(3, 1, name="Conv_1")(layers.PReLU()(y))])
    head = keras.Sequential([layers.GlobalAveragePooling2D(), layers.Dense(4), layers.Dense(2)])
    return keras.Model(x, head(y)), rng.normal(size=(2, 6, 6, 2))


def text():
    steps = [keras.Input((None,)), layers.Embedding(5, 3, mask_zero=True)]
    steps += [layers.Bidirectional(layers.LSTM(2)), layers.Reshape((2, 2)), layers.TimeDistributed(layers.Dense(3))]
    return keras.Sequential([*steps, layers.GRU(2)]), np.array([[1, 4, 0], [2, 3, 3]])


files = []
for make in [images, text]:
    model, x = make()
    model.compile("adam", "mse")
    model.train_on_batch(x, np.zeros((2, 2)))
    model.set_weights([rng.uniform(0.1, 1, w.shape) * (1 if w.ndim < 2 else rng.choice([-1, 1], w.shape)) for w in model.get_weights()])
    for suffix, kind in [("h5", "keras"), ("keras", "keras_keras")]:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            model.save(f"{folder}/model.{suffix}")
            converter.convert([f"--input_format={kind}", "--output_format=tfjs_layers_model", f"{folder}/model.{suffix}", f"{folder}/web"])
            files.append({
                "title": f"{make.__name__}.{suffix}",
                "json": json.loads(Path(folder, "web/model.json").read_text()),
                "weights": base64.b64encode(Path(folder, "web/group1-shard1of1.bin").read_bytes()).decode(),
                "inputs": [x.tolist()],
                "outputs": model(x).numpy().flatten().tolist(),
            })
print(json.dumps(files))
