"""Imports random graphs of layers that make, read, merge and strip masks, and compares with Keras.

usage: masks.py TFCC FIRST:END [keras|tf_keras]    tries those seeds
       masks.py --record SEED STEM                 saves one as a fixture, with Keras's result

Masks changed often in Keras 3, so this is worth running under each of its versions.
"""

import gzip
import importlib
import os
import random
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

warnings.simplefilter("ignore")
os.environ.setdefault("KERAS_BACKEND", "jax")  # NumPy copies tensors that the others share
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # each model runs only once
keras = importlib.import_module("tf_keras" if "tf_keras" in sys.argv else "keras")
L = keras.layers
STEPS, WIDTH = 5, 3


def nested(choose, x):
    inner = keras.Input((STEPS, WIDTH))
    return keras.Model(inner, grow(choose, [inner], 3, may_nest=False)[-1])(x)


def grow(choose, tensors, count, may_nest=True):
    """Adds sequences of one shape, each made of one or two earlier ones."""

    def attention(x, y):
        layer = L.MultiHeadAttention(1, 2, dropout=choose([0, 0.1]))
        return layer(y, x, use_causal_mask=choose([False, False, True]))

    def shared(x, y):
        layer = L.Dense(WIDTH)
        return L.Add()([layer(x), layer(y)])

    def recurrent():
        return L.SimpleRNN(WIDTH, return_sequences=True)

    makers = [attention] * 3 + [
        shared,
        lambda x, y: L.MultiHeadAttention(1, 2)(query=y, value=x, key=choose(tensors)),
        lambda x, y: L.Attention()([y, x]),
        lambda x, y: choose([L.Add, L.Add, L.Multiply, L.Maximum])()([x, y]),
        lambda x, y: choose([L.Add, L.Minimum])()([y, x]),
        lambda x, y: L.Dense(WIDTH)(L.Concatenate()([x, y])),
        lambda x, _: L.Dropout(0.1)(x),
        lambda x, _: L.Activation(choose(["linear", "tanh"]))(x),
        lambda _, y: L.LayerNormalization()(y),
        lambda x, _: choose([recurrent(), L.Bidirectional(recurrent(), "sum")])(x),
        lambda x, _: L.TimeDistributed(L.Dense(WIDTH))(x),
        lambda x, _: keras.Sequential([L.Dropout(0.1), L.Dense(WIDTH)][: choose([1, 2])])(x),
        lambda x, _: nested(choose, x) if may_nest else L.Dense(WIDTH)(x),
    ]
    if hasattr(L, "GroupQueryAttention"):
        makers.append(lambda x, y: L.GroupQueryAttention(2, 2, 1, dropout=choose([0, 0.1]))(y, x))
    for _ in range(count):
        tensors.append(choose(makers)(choose(tensors), choose(tensors[-3:])))
    return tensors


def save(seed, stem):
    """Writes the model and its inputs, and returns what Keras predicts once it has loaded them."""
    order, numbers = random.Random(seed), np.random.default_rng(seed)
    data = {name: numbers.integers(0, 4, (6, STEPS), "int32") for name in "ab"}
    for tokens in data.values():
        tokens[:, 0] = 1  # Keras's mean of no steps is NaN
    inputs = [keras.Input((STEPS,), dtype="int32", name=name) for name in data]
    tensors = grow(order.choice, [L.Embedding(4, WIDTH, mask_zero=True)(x) for x in inputs], 7)
    order.shuffle(tensors)
    model = keras.Model(inputs, L.Concatenate()([L.GlobalAveragePooling1D()(x) for x in tensors]))
    model.set_weights([numbers.uniform(-1, 1, w.shape) for w in model.get_weights()])
    model.save(f"{stem}.keras")
    np.savez(f"{stem}.npz", **data)
    return keras.models.load_model(f"{stem}.keras").predict_on_batch(list(data.values()))


def check(tfcc, seed):
    wanted = save(seed, "net")
    for command in (
        [tfcc, "import", "net.keras"],
        [tfcc, "net.model", "--weights=net.safetensors", "--cpu=native", "--gpu=none"],
        ["./net", "predict", "--data=net.npz", "--to=out.npy"],
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, f"seed {seed}: {done.stderr}"
    np.testing.assert_allclose(np.load("out.npy"), wanted, 1e-4, 2e-5, err_msg=f"seed {seed}")


if __name__ == "__main__" and sys.argv[1] == "--record":
    stem = sys.argv[3]
    np.save(f"{stem}.npy", save(int(sys.argv[2]), stem))
    plain = Path(f"{stem}.keras")
    Path(f"{plain}.gz").write_bytes(gzip.compress(plain.read_bytes(), mtime=0))
    plain.unlink()
elif __name__ == "__main__":
    program = Path(sys.argv[1]).resolve()
    for seed in range(*map(int, sys.argv[2].split(":"))):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            check(program, seed)
    print(f"ok    masks, seeds {sys.argv[2]}")
