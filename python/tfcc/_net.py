"""The calls that users make."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from ctypes import addressof, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _compiler, _host, _job, _keras
from ._arrays import DTYPES, Loan, address, is_path, shape_of, split, take, view
from ._host import Array, Error, Flag, Handle, decode

_FEW_ROWS = 256  # more go to the predict command


class _Recipe(NamedTuple):
    """How to compile the model again, if `fit` is given keys for its train block."""

    first_source: str
    source: str  # with the latest keys
    flags: dict[str, Any]


class History(dict[str, list[float]]):
    """The loss and the metrics of each epoch, by name: `history["val_loss"]`."""

    @property
    def history(self) -> History:
        """The same, under Keras's name."""
        return self


class Weights(Mapping[str, np.ndarray]):
    """A net's weights, under Keras's names. Each is a read-only copy; assign one to change it."""

    def __init__(self, net: Net) -> None:
        self._net = net
        listed = net._handle.arrays(_host.WEIGHTS)
        self._arrays = {decode(array.name): (i, array) for i, array in enumerate(listed)}
        self._lister = net._handle  # whose memory the arrays are in

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __repr__(self) -> str:
        return repr({name: shape_of(array) for name, (_, array) in self._arrays.items()})

    def __getitem__(self, name: str) -> np.ndarray:
        (index, array), handle = self._arrays[name], self._net._handle
        values = np.empty(shape_of(array), DTYPES[array.type])
        handle.check(handle.calls.get_weight(handle.net, index, values.ctypes.data))
        values.flags.writeable = False
        return values

    def __setitem__(self, name: str, values: Any) -> None:
        self.update({name: values})

    def update(self, weights: Mapping[str, Any]) -> None:
        """Replaces several at once. After a failure none has changed."""
        self._net._take_from_keras()
        self._set(weights)
        self._net._give_to_keras()

    def _set(self, weights: Mapping[str, Any]) -> None:
        loan, handle = Loan(), self._net._handle
        arrays = [loan.array(values, name) for name, values in weights.items()]
        if arrays:
            table = (Array * len(arrays))(*arrays)
            handle.check(handle.calls.set_weights(handle.net, table, len(arrays)))


class Net:
    """A compiled model with its present weights. `tfcc.compile` makes one.

    `x` is an array, a list with one for each input, a dict of arrays, a DataFrame, or a path as for
    --data. `y` is the same for the targets, unless `x` holds them. Further keywords are the
    program's flags and the model's options: `batch_size=64` is `--batch-size 64`.
    """

    def __init__(self, code: bytes) -> None:
        self._use(Handle(code))
        self._recipe = _Recipe(self.source, self.source, {})
        self._twin: _keras.Twin | None = None

    def _use(self, handle: Handle) -> None:
        self._handle = handle
        self._ranks = [
            [array.rank for array in handle.arrays(side)] for side in (_host.INPUTS, _host.TARGETS)
        ]
        self._outputs = []
        for array in handle.arrays(_host.OUTPUTS):
            has_rows = array.shape[0] < 0
            self._outputs.append((has_rows, shape_of(array)[has_rows:], DTYPES[array.type]))
        self._places = c_void_p * len(self._outputs)

    def __repr__(self) -> str:
        return f"<tfcc.Net {self.name}>"

    @property
    def name(self) -> str:
        return self._handle.text(_host.NAME)

    @property
    def source(self) -> str:
        """The model file, from which `tfcc` makes a program that shares this net's runs."""
        return self._handle.text(_host.SOURCE)

    @property
    def run(self) -> Path | None:
        """The folder of the run that the weights are from."""
        folder = self._handle.text(_host.RUN)
        return Path(folder) if folder else None

    @property
    def classes(self) -> list[str] | list[int] | None:
        """The label of each output, unless the labels were 0 to n - 1."""
        labels = next(map(take, self._handle.arrays(_host.CLASSES)), None)
        are_whole = labels and all(re.fullmatch("0|-?[1-9][0-9]*", label) for label in labels)
        return list(map(int, labels or ())) if are_whole else labels

    @property
    def weights(self) -> Weights:
        return Weights(self)

    def summary(self) -> None:
        """Prints the layers, shapes and parameters."""
        print(self._handle.text(_host.SUMMARY), end="")

    # ---- Commands ----

    def _run(
        self, command: str, x: Any, y: Any, verbose: Any, flags: dict[str, Any], *operands: str
    ) -> list[tuple[str, Any]]:
        loan, table = Loan(), [Flag(None, os.fsencode(word)) for word in operands]
        if x is not None or y is not None:
            if flags.get("data") is not None:
                raise Error("give the data as x or as `data`, not both")
            flags["data"] = (x, y)
        for name, value in flags.items():
            if value is None:
                continue
            if name in ("data", "validation_data", "test_data"):
                is_pair = isinstance(value, (tuple, list)) and len(value) > 1
                x, y, *more = value if is_pair else (value, None)
                if more:
                    raise Error(f"{name} takes (x, y), without sample weights")
                if isinstance(y, Mapping):
                    y = self._check_targets(self._twin.in_order(y) if self._twin else y)
                table.append(loan.source(name, x, y, self._ranks))
            elif name == "sample_weight":
                raise Error(
                    "for sample weights, add a column to the target and write a loss for it"
                )
            elif name in ("groups", "time", "target") and hasattr(value, "shape"):
                raise Error(
                    f"{name} takes the name of an array of x, which is then a dict or a table"
                )
            else:
                texts = _job.flag_values(name, value)
                table += [Flag(name.encode(), os.fsencode(text)) for text in texts]
        return _job.run(self._handle, command, table, loan, verbose)

    def _check_targets(self, y: Any) -> Any:
        names = [decode(array.name) for array in self._handle.arrays(_host.TARGETS)]
        if isinstance(y, Mapping) and len(names) > 1 and not set(y) <= set(names):
            raise Error(f"y has the keys {list(y)}, but the model's targets are {names}")
        return y

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        *,
        callbacks: Sequence[Any] | bool | None = None,
        class_weight: Mapping[int, float] | Sequence[float] | None = None,
        verbose: bool | int | str = True,
        **flags: Any,
    ) -> History:
        """Trains on from the present weights, into a run's folder.

        Ctrl-C saves the run, and the same call then resumes it. Without `x`, the data is that of
        the train block. `callbacks` takes Keras's EarlyStopping and ReduceLROnPlateau.
        """
        self._take_from_keras()
        if isinstance(callbacks, bool):
            flags["callbacks"], callbacks = callbacks, None
        self._set_training_keys(callbacks, class_weight)
        try:
            results = self._run("train", x, y, verbose, flags)
        finally:
            self._give_to_keras()
        return History((name, values.tolist()) for name, values in results)

    def evaluate(
        self, x: Any = None, y: Any = None, *, verbose: bool | int | str = True, **flags: Any
    ) -> dict[str, float]:
        """The loss and the metrics, by name."""
        self._take_from_keras()
        return {name: float(value) for name, value in self._run("evaluate", x, y, verbose, flags)}

    def predict(self, x: Any = None, *, verbose: bool | int | str = True, **flags: Any) -> Any:
        """The model's output, or a list of several. With `to=FILE` they go there instead."""
        if self._twin:  # how it trains does not matter here
            self.weights._set(self._twin.changes(self.weights))
        outputs = None if flags else self._predict_few(x)
        if outputs is None:
            outputs = [values for _, values in self._run("predict", x, None, verbose, flags)]
        return outputs[0] if len(outputs) == 1 else outputs or None

    def _predict_few(self, x: Any) -> list[np.ndarray] | None:
        """None where it takes the command. Every microsecond here counts."""
        inputs: Any
        if type(x) is np.ndarray and x.ndim and len(self._ranks[0]) == 1:
            inputs, rows = view(x), len(x)
        elif isinstance(x, (list, tuple)):
            arrays = split(x, self._ranks[0])
            if len(arrays) != len(self._ranks[0]) or {type(one) for one in arrays} != {np.ndarray}:
                return None
            inputs = (Array * len(arrays))(*map(view, arrays))
            rows = inputs[0].shape[0]
        else:
            return None
        if rows > _FEW_ROWS:
            return None
        outputs, places = [], self._places()
        for i, (has_rows, shape, dtype) in enumerate(self._outputs):
            outputs.append(np.empty((rows, *shape) if has_rows else shape, dtype))
            places[i] = address(outputs[i])
        handle = self._handle
        return None if handle.predict(handle.net, addressof(inputs), places) else outputs

    def sweep(
        self,
        settings: Mapping[str, Any],
        x: Any = None,
        y: Any = None,
        *,
        verbose: bool | int | str = True,
        **flags: Any,
    ) -> Path:
        """Runs a study, such as `{"lr": "log:1e-4..1e-1", "seed": [1, 2]}`, and returns its folder.

        The net stays as it is; `load_weights` of that folder gives it the best trial's weights.
        """
        self._take_from_keras()
        words = [f"{name}={_job.flag_values('', value)[0]}" for name, value in settings.items()]
        ((_, (folder,)),) = self._run("sweep", x, y, verbose, flags, *words)
        return Path(folder).resolve()

    # ---- Weights ----

    def load_weights(self, path: str | os.PathLike[str]) -> None:
        """A safetensors file, the folder of a finished run or study, or "initial"."""
        self._handle.check(self._handle.calls.load_weights(self._handle.net, os.fsencode(path)))
        self._give_to_keras()

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file, which programs and libraries load."""
        self._handle.check(self._handle.calls.save_weights(self._handle.net, os.fsencode(path)))

    def _take_from_keras(self) -> None:
        if not self._twin:
            return
        self.weights._set(self._twin.changes(self.weights))
        if self._twin.trains_otherwise():
            other = compile(self._twin.model, **self._twin.flags)
            other._load_file(self._weights_file())  # for the names of columns and classes
            vars(self).update(vars(other))

    def _give_to_keras(self) -> None:
        if self._twin:
            self._twin.assign(self.weights)

    def _weights_file(self) -> bytes | None:
        """None if there are none to keep."""
        if not self._handle.calls.has_weights(self._handle.net):
            return None
        with tempfile.TemporaryDirectory(prefix="tfcc-") as folder:
            self.save_weights(Path(folder, "weights"))
            return Path(folder, "weights").read_bytes()

    def _load_file(self, weights: bytes | None) -> None:
        if weights:
            with tempfile.NamedTemporaryFile(prefix="tfcc-") as file:
                file.write(weights)
                file.flush()
                self.load_weights(file.name)

    def _set_training_keys(self, callbacks: Any, class_weight: Any) -> None:
        classes = max((2, *self._outputs[0][1][-1:]))
        source = _keras.with_keys(self._recipe.first_source, callbacks, class_weight, classes)
        if source != self._recipe.source:
            other = Net(_compiler.build(source, dict(self._recipe.flags)))
            other._load_file(self._weights_file())
            self._use(other._handle)
            self._recipe = self._recipe._replace(source=source)

    def __reduce__(self) -> tuple[Any, ...]:
        return Net, (self._handle.code,), (self._recipe, self._weights_file())

    def __setstate__(self, state: tuple[_Recipe, bytes | None]) -> None:
        self._recipe = state[0]
        self._load_file(state[1])


def compile(model: Any, **flags: Any) -> Net:
    """Compiles a .model file, the text of one, a .keras, .h5 or .onnx file, or a Keras model.

    Keywords are the flags of `tfcc` and `tfcc import`, such as `define={"hidden": 64}`,
    `precision="f64"`, `weights=FILE` or `shape=(224, 224, 3)`. A Keras model gets the net's weights
    whenever those change.
    """
    if not is_path(model) and not _keras.is_model(model):
        raise TypeError(f"tfcc cannot compile a {type(model).__name__}; export it to ONNX first")
    lasting = {name: value for name, value in flags.items() if name != "weights"}
    net = Net(_compiler.build(model, flags))
    is_file = is_path(model) and not _compiler.is_text(model)
    source = _compiler.anchor_imports(net.source, Path(model).parent if is_file else Path())
    net._recipe = _Recipe(source, source, flags)
    if not is_path(model):
        net._twin = _keras.Twin(model, net.weights, lasting)
        net._give_to_keras()
    return net
