"""What tfcc left in a folder for the peers: weights, a batch, and the losses of two steps on it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

Weights = list[dict[str, Any]]  # each layer's, by their names in it
EPSILON = 0.001  # of Keras's normalization layers
STATES = {"mean", "variance", "moving_mean", "moving_variance"}


class WeightQueue:
    """Hands each layer its weights."""

    def __init__(self, weights: Weights) -> None:
        self.left = list(weights)

    def next(self) -> dict[str, Any]:
        return self.left.pop(0)


def add_weight(layers: dict[str, dict[str, np.ndarray]], path: str, values: np.ndarray) -> None:
    """Attention gets two dense layers, of which the first gives queries, keys and values."""
    scope, _, name = path.rpartition("/")
    outer, _, role = scope.rpartition("/")
    if role in ("query", "key", "value"):
        scope, values = outer, values.reshape(*values.shape[:-2], -1)
    elif role == "attention_output" and name == "kernel":
        values = values.reshape(-1, values.shape[-1])
    layer = layers.setdefault(scope, {})
    layer[name] = np.concatenate([layer[name], values], -1) if name in layer else values


class Reference:
    def __init__(self, folder: str) -> None:
        self.layers: dict[str, dict[str, np.ndarray]] = {}
        with safe_open(f"{folder}/start/weights.safetensors", "numpy") as file:
            for path in file.offset_keys():
                add_weight(self.layers, path, file.get_tensor(path))
        with np.load(f"{folder}/batch.npz") as arrays:
            self.batch = list(arrays.values())
        self.expected = json.loads(Path(folder, "expected.json").read_text())

    def check(self, parameters: int, step: Callable[[], Any], is_rough: bool = False) -> None:
        """The first loss checks the network, and its change the gradient and the optimizer."""
        if parameters != self.expected["parameters"]:
            raise ValueError(f"{parameters} parameters, but tfcc has {self.expected['parameters']}")
        ours, theirs = self.expected["losses"], [float(step()), float(step())]
        first_error = abs(theirs[0] / ours[0] - 1)
        change_error = abs((theirs[1] - theirs[0]) / (ours[1] - ours[0]) - 1)
        most_first, most_change = (0.02, 0.2) if is_rough else (2e-5, 0.01)
        if not (first_error < most_first and change_error < most_change):
            raise ValueError(f"the losses of two steps are {theirs}, but tfcc's are {ours}")
