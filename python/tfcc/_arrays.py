"""Describes Python's data to the runtime, which converts and checks it, and takes results back."""

from __future__ import annotations

import ctypes
import datetime
import functools
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._host import MAX_RANK, Array, Error, Flag, decode

_CODES = "u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8".split()
DTYPES: dict[bytes, np.dtype] = {
    b"long double": np.dtype(np.longdouble),
    b"bool": np.dtype(bool),
    **{f"{code[0]}{8 * int(code[1])}".encode(): np.dtype(code) for code in _CODES},
}
_TYPES = {dtype: name for name, dtype in DTYPES.items()}


def is_path(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike))


@functools.lru_cache(maxsize=256)
def _layout(dtype: np.dtype, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    return Array(None, _TYPES.get(dtype), None, len(shape), shape[:MAX_RANK], strides[:MAX_RANK])


def address(values: Any) -> int:
    try:  # three times as fast, for a dense array that may be written
        return ctypes.addressof(ctypes.c_char.from_buffer(values))
    except (TypeError, ValueError):
        return values.ctypes.data


def view(values: np.ndarray) -> Array:
    """Valid while the values live. It has no type unless they are plain numbers."""
    array = Array.from_buffer_copy(_layout(values.dtype, values.shape, values.strides))
    array.data = address(values)
    return array


def _is_gap(value: Any) -> bool:
    if isinstance(value, (float, np.floating)):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _encode(value: Any, name: str) -> bytes | None:
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsencode(value)
    if isinstance(value, (str, numbers.Number, np.generic, datetime.date)) and not _is_gap(value):
        return str(value).encode(errors="replace")
    if _is_gap(value):
        return None
    raise Error(f"{name} holds a {type(value).__name__}, which is neither a number nor text")


def _as_ndarray(data: Any, name: str) -> np.ndarray:
    """Copies only what the runtime could not read."""
    if hasattr(data, "__next__") or hasattr(data, "toarray"):
        raise Error(f"{name} is a {type(data).__name__}; give a dense array, or a file's path")
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise Error(f"{name} is no array: {error}") from None
    if np.any(getattr(data, "recordmask", False)):  # a masked array
        is_number = values.dtype.kind in "buif"
        values = np.where(data.mask, np.nan if is_number else np.array(None), values)
    if values.dtype == object:
        cells = [np.nan if _is_gap(value) else value for value in values.flat]
        if all(isinstance(value, (numbers.Number, np.bool_)) for value in cells):
            plain = np.array(cells).reshape(values.shape)
            values = plain.astype(float) if plain.dtype == object else plain
    if values.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())


class Loan:
    """Arrays for the runtime, and all that must live for as long as it reads them."""

    def __init__(self) -> None:
        self._kept: list[Any] = []

    def _with_texts(self, array: Array, texts: Iterable[Any], name: str) -> Array:
        encoded = [_encode(text, name) for text in texts]
        array.texts = (ctypes.c_char_p * (len(encoded) + 1))(*encoded)
        array.text_count = len(encoded)
        return array

    def _describe(self, data: Any, name: str) -> Array:
        categories = getattr(getattr(data, "cat", data), "categories", None)  # of pandas
        if categories is not None and np.asarray(categories).dtype == object:
            codes = self._describe(getattr(data, "cat", data).codes, name)
            return self._with_texts(codes, categories, name)
        values = _as_ndarray(data, name)
        if values.dtype.kind == "M":
            unit, count = np.datetime_data(values.dtype)
            if unit not in ("ms", "us", "ns") or count != 1:
                values, unit = values.astype("datetime64[s]", copy=False), "s"
            array = self._describe(values.view(np.int64), name)
            array.time_unit, array.lowest_is_gap = unit.encode(), True
            return array
        self._kept.append(values)
        array = view(values)
        if values.dtype.kind in "OSUT":
            return self._with_texts(array, values.flat, name)
        array.type = array.type or str(values.dtype).encode()
        return array

    def array(self, data: Any, name: Any = None, is_target: bool = False) -> Array:
        array = self._describe(data, str(name or ("y" if is_target else "x")))
        array.name = None if name is None else str(name).encode(errors="replace")
        array.is_target = is_target
        self._kept.append(array)
        return array

    def _arrays(self, data: Any, ranks: list[int], is_target: bool) -> list[Array]:
        names = _column_names(data)
        if names is not None or isinstance(data, Mapping):
            names = list(data) if names is None else names
            return [self.array(data[name], name, is_target) for name in names]
        name = getattr(data, "name", None) if is_target else None  # of a Series
        return [self.array(part, name, is_target) for part in split(data, ranks)]

    def source(self, flag: str, x: Any, y: Any, ranks: list[list[int]]) -> Flag:
        """`ranks` has those of the model's inputs, and those of its targets."""
        if is_path(x) or is_path(y):
            paths = [x] if y is None else [x, y]
            if not all(map(is_path, paths)):
                raise Error("x and y must both be paths, or neither")
            return Flag(flag.encode(), b",".join(map(os.fsencode, paths)))
        arrays = [] if x is None else self._arrays(x, ranks[0], False)
        arrays += [] if y is None else self._arrays(y, ranks[1], True)
        is_table = _column_names(x) is not None
        return Flag(flag.encode(), None, (Array * len(arrays))(*arrays), len(arrays), is_table)


def _column_names(data: Any) -> list[Any] | None:
    """Of a DataFrame or a structured array."""
    if isinstance(data, np.ndarray):
        return list(data.dtype.names) if data.dtype.names else None
    names = getattr(data, "columns", None)
    return None if names is None else list(names)


def split(data: Any, ranks: list[int]) -> list[Any]:
    """A list is one array for each column of the model, unless it can only be the rows of one."""
    if not isinstance(data, (list, tuple)) or not data:
        return [data]
    is_wrapped = len(data) == len(ranks) == 1 and getattr(data[0], "ndim", 0) > ranks[0]
    return list(data) if is_wrapped or (len(ranks) > 1 and np.ndim(data[0]) > 0) else [data]


def shape_of(array: Array) -> tuple[int, ...]:
    return tuple(array.shape[: array.rank])


def take(array: Array) -> Any:
    """A copy of one of the runtime's arrays. Text comes as a list."""
    if array.texts:
        return [decode(text) for text in array.texts[: array.text_count]]
    values = np.empty(shape_of(array), DTYPES[array.type])
    ctypes.memmove(values.ctypes.data, array.data, values.nbytes)
    return values
