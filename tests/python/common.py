"""What the tests of the Python package share. They need `tfcc` on the PATH, and NumPy."""

import contextlib
import copy
import functools
import io
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tfcc

MODELS = Path(__file__).resolve().parents[2] / "models"
PLAIN = """
option lr = 0.01
model plain(sizes: f32[4]) {
  sizes |> dense(8, activation = tanh) |> dense(3, activation = softmax)
}
train {
  loss = sparse_categorical_crossentropy
  optimizer = adam(learning_rate = lr)
  metrics = [accuracy]
  epochs = 2
}
"""

X = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
Y = X[:, :3].argmax(1)
_programs = tempfile.TemporaryDirectory()


@functools.cache
def _compiled(source):
    return tfcc.compile(source, gpu="none")


def fresh(source=PLAIN):
    return copy.copy(_compiled(source))


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@functools.cache
def program(source=PLAIN):
    path = Path(tempfile.mkdtemp(dir=_programs.name), "net.model")
    path.write_text(source)
    run("tfcc", path, "--cpu=native", "--gpu=none", "-o", path.with_suffix(""))
    return path.with_suffix("")


class Case(unittest.TestCase):
    """Runs in a folder of its own. What it prints goes to `self.printed`."""

    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        self.printed = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))

    def assert_same_weights(self, net, other):
        self.assertEqual(list(net.weights), list(other.weights))
        for name, values in net.weights.items():
            np.testing.assert_array_equal(values, other.weights[name], name)

    def refuses(self, message):
        return self.assertRaisesRegex(tfcc.Error, message)
