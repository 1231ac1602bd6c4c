"""A live Keras model's weights, and the arguments of Keras's `fit`. Keras is never imported."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ._host import Error

_CALLBACKS = {
    "EarlyStopping": ("early_stopping", "min_delta patience start_from_epoch"),
    "ReduceLROnPlateau": ("reduce_lr_on_plateau", "factor patience min_delta cooldown min_lr"),
}


def is_model(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("layers", "weights", "save"))


def _is_a(layer: Any, kind: str) -> bool:
    return any(base.__name__ == kind for base in type(layer).__mro__)


def _scoped_layers(
    layer: Any, names: Collection[str] = (), scope: str = ""
) -> Iterator[tuple[str, Any]]:
    """Each layer without parts, after the start of its weights' names."""
    if is_model(layer):
        for part in layer.layers:
            yield from _scoped_layers(part, names, f"{scope}{part.name}/")
    elif _is_a(layer, "TimeDistributed"):
        yield from _scoped_layers(layer.layer, names, scope)
    elif _is_a(layer, "Bidirectional"):
        for way in "forward", "backward":  # the scope is forward_lstm or the like
            name = next((name for name in names if name.startswith(scope + way)), f"{scope}/")
            yield name[: name.index("/", len(scope)) + 1], getattr(layer, f"{way}_layer")
    else:
        yield scope, layer


class Twin:
    """A Keras model, and the name that each of its weights has in the net."""

    def __init__(self, model: Any, names: Collection[str], flags: Mapping[str, Any]) -> None:
        self.model = model
        self.flags = flags  # with which it was imported
        self._imported = self._training()
        self.variables: dict[str, Any] = {}
        for scope, layer in _scoped_layers(model, names):
            for variable in layer.weights:
                parts = getattr(variable, "path", variable.name).partition(":")[0].split("/")
                # Attention has query/kernel and so on.
                for name in (scope + "/".join(parts[-2:]), scope + parts[-1]):
                    if name in names:
                        self.variables[name] = variable
                        break
        paired = {id(variable) for variable in self.variables.values()}
        for variable in model.trainable_weights:
            if id(variable) not in paired:
                path = getattr(variable, "path", variable.name)
                raise Error(f"the weight {path} could not go back into the Keras model")

    def _training(self) -> list[Any]:
        optimizer = getattr(self.model, "optimizer", None)
        trained = [id(variable) for variable in self.model.trainable_weights]
        return [
            optimizer,
            optimizer and optimizer.get_config(),
            trained,
            repr(getattr(self.model, "loss", None)),
        ]

    def trains_otherwise(self) -> bool:
        """Whether it was compiled again, or its optimizer or its frozen layers have changed."""
        return self._training() != self._imported

    def changes(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The weights that Keras has changed since they were last the same."""
        changed = {}
        for name, variable in self.variables.items():
            theirs, ours = np.asarray(variable.numpy()), weights[name]
            if not np.array_equal(theirs.ravel(), ours.astype(theirs.dtype).ravel()):
                changed[name] = theirs.reshape(ours.shape)
        return changed

    def assign(self, weights: Mapping[str, np.ndarray]) -> None:
        for name, variable in self.variables.items():
            variable.assign(weights[name].reshape(variable.shape).copy())
        for _, layer in _scoped_layers(self.model):
            if _is_a(layer, "Normalization") and layer.weights:
                layer.finalize_state()  # it computes with copies

    def in_order(self, targets: Mapping[str, Any]) -> Any:
        """Targets by the names of the outputs, as a list."""
        output = self.model.output
        names = sorted(output) if isinstance(output, dict) else self.model.output_names
        return [targets[name] for name in names] if set(names) == set(targets) else targets


def _callback_key(callback: Any) -> str:
    kind = type(callback).__name__
    if kind not in _CALLBACKS:
        raise Error(
            f"fit takes no {kind}, only EarlyStopping and ReduceLROnPlateau; the run's folder "
            "holds checkpoints, history.csv and TensorBoard's logs, and a schedule goes into the "
            "optimizer"
        )
    if getattr(callback, "baseline", None) is not None:
        raise Error("early stopping takes no baseline")
    key, numbers = _CALLBACKS[kind]
    arguments = [f'monitor = "{callback.monitor}"', f'mode = "{getattr(callback, "mode", "auto")}"']
    arguments += [f"{name} = {abs(getattr(callback, name, 0))}" for name in numbers.split()]
    return f"{key} = {key}({', '.join(arguments)})"


def with_keys(source: str, callbacks: Any, class_weight: Any, classes: int) -> str:
    """The model file, with these arguments of Keras's `fit` in its last train block."""
    keys = [_callback_key(callback) for callback in callbacks or ()]
    if isinstance(class_weight, Mapping):
        if not set(class_weight) <= set(range(classes)):
            raise Error(f"the keys of class_weight must be class numbers, from 0 to {classes - 1}")
        class_weight = [class_weight.get(number, 1) for number in range(classes)]
    if class_weight is not None:
        keys.append(f"class_weight = {[float(weight) for weight in class_weight]}")
    blocks = list(re.finditer(r"^[ \t]*train\b[^{\n]*\{", source, re.MULTILINE))
    if not keys or not blocks:
        return source
    start, rest = source[: blocks[-1].end()], source[blocks[-1].end() :]
    return start + "".join(f"\n  {key}" for key in keys) + "\n" + rest.removeprefix("\n")
