"""runtime/host/host.h for ctypes, which releases the GIL in every call."""

from __future__ import annotations

import ctypes
import os
import tempfile
import weakref
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_int64, c_void_p
from typing import Any

VERSION, MAX_RANK = 1, 17
NAME, SOURCE, SUMMARY, RUN = range(4)
INPUTS, TARGETS, OUTPUTS, WEIGHTS, CLASSES = range(5)
QUIET, PROGRESS, LINE, WARNING, DONE, STOPPED, FAILED, MISUSED, LOST = range(9)


class Error(RuntimeError):
    """A failure, with tfcc's own message."""

    __module__ = "tfcc"


class Stopped(Error):
    """The time limit has stopped the training. It is saved, and the same call goes on with it."""

    __module__ = "tfcc"


class Array(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("data", c_void_p),
        ("rank", c_int64),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("texts", POINTER(c_char_p)),
        ("text_count", c_int64),
        ("first_code", c_int64),
        ("time_unit", c_char_p),
        ("lowest_is_gap", c_int64),
        ("is_target", c_int64),
    )


class Flag(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("value", c_char_p),
        ("arrays", POINTER(Array)),
        ("array_count", c_int64),
        ("is_table", c_int64),
    )


class Calls(ctypes.Structure):
    _fields_ = (
        ("version", c_int64),
        ("error", CFUNCTYPE(c_char_p)),
        ("open", CFUNCTYPE(c_void_p)),
        ("close", CFUNCTYPE(None, c_void_p)),
        ("text", CFUNCTYPE(c_char_p, c_void_p, c_int)),
        ("list", CFUNCTYPE(POINTER(Array), c_void_p, c_int, POINTER(c_int64))),
        ("load_weights", CFUNCTYPE(c_int, c_void_p, c_char_p)),
        ("save_weights", CFUNCTYPE(c_int, c_void_p, c_char_p)),
        ("get_weight", CFUNCTYPE(c_int, c_void_p, c_int64, c_void_p)),
        ("set_weights", CFUNCTYPE(c_int, c_void_p, POINTER(Array), c_int64)),
        ("start", CFUNCTYPE(c_void_p, c_void_p, c_char_p, POINTER(Flag), c_int64)),
        ("wait", CFUNCTYPE(c_int, c_void_p, c_double, POINTER(c_char_p))),
        ("stop", CFUNCTYPE(None, c_void_p)),
        ("results", CFUNCTYPE(POINTER(Array), c_void_p, POINTER(c_int64))),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("predict", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)),
        ("read_columns", c_void_p),
        ("has_weights", CFUNCTYPE(c_int, c_void_p)),
    )


def decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


class Handle:
    """A TfccNet, in a shared object of its own."""

    def __init__(self, code: bytes) -> None:
        self.code = code
        with tempfile.NamedTemporaryFile(prefix="tfcc-", suffix=".so") as file:
            file.write(code)
            file.flush()
            try:
                library = ctypes.CDLL(file.name)
            except OSError as error:
                raise Error(f"{error}; set TMPDIR to a folder from which code may run") from None
        self.calls = Calls.in_dll(library, "tfcc_host")
        if self.calls.version != VERSION:
            raise Error("the tfcc command and this package are of different versions")
        self.net = self.calls.open()
        self.check(not self.net)
        self.predict = self.calls.predict
        # A daemon thread may still be training when the interpreter ends.
        weakref.finalize(self, self.calls.close, self.net).atexit = False

    def check(self, failed: Any) -> None:
        if failed:
            raise Error(decode(self.calls.error()))

    def text(self, which: int) -> str:
        return os.fsdecode(self.calls.text(self.net, which) or b"")

    def arrays(self, which: int) -> list[Array]:
        count = c_int64()
        first = self.calls.list(self.net, which, count)
        return [first[i] for i in range(count.value)]
