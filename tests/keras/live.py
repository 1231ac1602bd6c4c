"""Trains live Keras models through the Python package, with the tfcc given."""

import gzip
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SAVED = ROOT / "tests/programs/fixtures/keras"
IMAGES = int(sys.argv[2]) if sys.argv[2:] else 1500
sys.path.insert(0, str(ROOT / "python"))
os.environ["PATH"] = f"{Path(sys.argv[1]).resolve().parent}:{os.environ['PATH']}"
os.environ["TFCC_NVRTC"] = "none"
os.environ["KERAS_BACKEND"] = "jax"

import keras  # noqa: E402
import tfcc  # noqa: E402
from keras import layers  # noqa: E402


def fashion(split, count):
    def read(kind, header):
        path = next(Path("/usr/share/datasets/fashion-mnist").glob(f"{split}-{kind}*"))
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    return read("images", 16).reshape(-1, 28, 28, 1)[:count], read("labels", 8)[:count]


def the_script_of_the_manual():
    page = (ROOT / "docs/keras.md").read_text()
    changed = plain = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    (diff,) = re.findall(r"```diff\n(.*?)```", page, re.DOTALL)
    changes = re.findall(r"^(?:-(.*\n))?\+(.*\n)", diff, re.MULTILINE)
    assert 0 < len(changes) <= 3
    for old, new in changes:
        assert old in changed
        changed = changed.replace(old, new, 1)
    (x, y), (x_test, y_test) = fashion("train", IMAGES), fashion("t10k", 4000)
    accuracies = []
    for script in plain, changed:
        keras.utils.set_random_seed(0)
        names = {"keras": keras, "layers": layers, "x": x, "y": y}
        exec(script.replace("epochs=20,", "epochs=20, verbose=0,"), names)
        scores = names["model"].predict(x_test, batch_size=500, verbose=0)  # by Keras, both times
        accuracies.append(np.mean(scores.argmax(1) == y_test))
    print(f"      Keras reaches {accuracies[0]:.4f}, and through tfcc {accuracies[1]:.4f}")
    assert list(Path("runs").iterdir()), "tfcc has not trained"
    assert accuracies[0] > 0.75 and abs(accuracies[0] - accuracies[1]) < 0.02


def assert_alike(model, net, inputs):
    ours = keras.tree.flatten(net.predict(inputs))
    for theirs, own in zip(keras.tree.flatten(model(inputs, training=False)), ours, strict=True):
        np.testing.assert_allclose(theirs, own, rtol=1e-4, atol=1e-5)
    return ours[0]


def every_weight_goes_back():
    for name in "images3", "towers3", "sequences3":
        Path("net.keras").write_bytes(gzip.decompress((SAVED / f"{name}.keras.gz").read_bytes()))
        model = keras.saving.load_model("net.keras", compile=False)
        model.compile(keras.optimizers.Adam(0.05), "mse")
        inputs = list(np.load(SAVED / f"{name}.npz").values())
        inputs = inputs if len(inputs) > 1 else inputs[0]
        net = tfcc.compile(model)
        before = assert_alike(model, net, inputs)
        net.fit(inputs, before[::-1] + 1, epochs=5, verbose=0)
        assert np.abs(assert_alike(model, net, inputs) - before).max() > 0.01, name
    np.testing.assert_array_equal(tfcc.compile("net.keras").predict(inputs), before)


def fits_are_those_of_keras():
    random = np.random.default_rng(0)
    x = {"b": random.normal(5, 3, (64, 3)), "a": random.normal(size=(64, 2))}
    y = {"size": x["a"][:, :1] * 2, "kind": (x["b"][:, 0] > 5).astype(int)}

    def build(has_both):
        keras.utils.set_random_seed(1)
        inputs = {name: keras.Input(values.shape[1:], name=name) for name, values in x.items()}
        scaling = layers.Normalization()
        scaling.adapt(x["b"])
        hidden = layers.concatenate([inputs["a"], scaling(inputs["b"])])
        inner = keras.Sequential([layers.Dense(5, "tanh"), layers.LayerNormalization()])
        hidden = inner(inner(hidden))
        outputs = {"size": layers.Dense(1)(hidden), "kind": layers.Dense(2, "softmax")(hidden)}
        losses = {"size": "mse", "kind": "sparse_categorical_crossentropy"}
        model = keras.Model(inputs, outputs if has_both else outputs["kind"])
        model.compile(keras.optimizers.Adam(0.02), losses if has_both else losses["kind"])
        return model

    for targets, keys in (y, {}), (y["kind"], {"class_weight": {0: 1, 1: 5}}):
        theirs, ours = build(targets is y), build(targets is y)
        net = tfcc.compile(ours)
        for model in theirs, ours:  # after the net was made
            model.layers[-1].bias.assign(model.layers[-1].bias + 0.5)
        for _ in range(2):
            given = dict(epochs=3, shuffle=False, verbose=0, **keys)
            expected = theirs.fit(x, targets, **given).history["loss"]
            found = net.fit(x, targets, **given).history["loss"]
            np.testing.assert_allclose(found, expected, rtol=1e-4)
        for a, b in zip(theirs.get_weights(), ours.get_weights(), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5)
    mean = next(name for name in net.weights if name.endswith("/mean"))
    net.weights[mean] = net.weights[mean] + 1
    assert_alike(ours, net, x)


def changes_in_keras_are_followed():
    x = np.random.default_rng(0).normal(size=(64, 3))
    y = x.sum(1, keepdims=True)
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2), layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.02), "mse")
    net = tfcc.compile(model)
    table = np.rec.fromarrays(x.T, names="a,b,c")
    net.fit(table, y, verbose=0)
    model.set_weights([2 * weight for weight in model.get_weights()])
    assert_alike(model, net, x)
    model.optimizer.learning_rate = 0.5
    assert net.fit(table, y, verbose=0)["learning_rate"] == [0.5]
    model.layers[0].trainable = False
    model.compile("sgd", "mae")
    before = model.get_weights()
    found = net.evaluate(table[["c", "b", "a"]], y, verbose=0)["loss"]
    np.testing.assert_allclose(found, np.abs(model(x) - y).mean(), rtol=1e-5)
    net.fit(x, y, verbose=0)
    assert list(map(np.array_equal, before, model.get_weights()))[:3] == [True, True, False]


def what_cannot_be_imported_is_named():
    try:
        tfcc.compile(keras.Sequential([keras.Input((2,)), layers.Lambda(lambda x: x, name="own")]))
    except tfcc.Error as error:
        assert "layer own (Lambda)" in str(error), error
    else:
        raise AssertionError("a Lambda layer was imported")


for check in (
    every_weight_goes_back,
    fits_are_those_of_keras,
    changes_in_keras_are_followed,
    what_cannot_be_imported_is_named,
    the_script_of_the_manual,
):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check()
        print(f"ok    {check.__name__.replace('_', ' ')}")
