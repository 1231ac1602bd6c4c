"""Runs one of the program's commands, and shows what it says."""

from __future__ import annotations

import os
import shutil
import sys
import threading
import warnings
from ctypes import c_char_p, c_int64
from typing import Any

import numpy as np

from . import _host
from ._arrays import take
from ._host import Error, Flag, Handle, Stopped, decode

_PATIENCE = 0.1  # the seconds within which Ctrl-C is seen, and between two redrawings of the bar
_kept_for_ever: list[Any] = []


def flag_values(name: str, value: Any) -> list[str]:
    """As the command line spells it: [1, 2] is "1,2", and {"head": 3} is "head=3"."""
    if isinstance(value, dict):
        return [",".join(f"{key}={spell(item)}" for key, item in value.items())]
    if isinstance(value, (list, tuple, range)) or np.ndim(value) > 0:
        items = [spell(item) for item in value]
        return items if name == "skip_weights" else [",".join(items)]
    return [spell(value)]


def spell(value: Any) -> str:
    if isinstance(value, (bool, np.bool_)):
        return str(value).lower()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


class _Screen:
    def __init__(self, verbose: Any) -> None:
        self.verbose = verbose
        is_notebook = "ipykernel" in sys.modules
        is_terminal = sys.stdout and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self.has_bar = verbose != 2 and (is_notebook or is_terminal)
        self.width = 200 if is_notebook else shutil.get_terminal_size().columns - 1
        self.drawn = 0

    # Notebooks know the carriage return, but not the terminal's code that erases a line.
    def clear(self) -> None:
        if self.drawn:
            print(f"\r{'':{self.drawn}}\r", end="", flush=True)
        self.drawn = 0

    def show(self, news: int, text: str) -> None:
        if news == _host.WARNING:
            self.clear()
            warnings.warn(text, stacklevel=6)
        elif self.verbose and news == _host.LINE:
            self.clear()
            print(text, flush=True)
        elif self.verbose and news == _host.PROGRESS and self.has_bar:
            text = text[: self.width].ljust(self.drawn)
            self.drawn = len(text)
            print("\r" + text, end="", flush=True)


def _follow(handle: Handle, job: int, screen: _Screen) -> tuple[int, str]:
    text = c_char_p()
    while (news := handle.calls.wait(job, _PATIENCE, text)) < _host.DONE:
        screen.show(news, decode(text.value))
    return news, decode(text.value)


def _release(handle: Handle, job: Any, lent: Any) -> None:
    """`lent` lives until the job has ended."""
    while (news := handle.calls.wait(job, 60, c_char_p())) < _host.DONE:
        pass
    if news == _host.LOST:
        _kept_for_ever.append(lent)
    handle.calls.release(job)


def run(
    handle: Handle, command: str, flags: list[Flag], loan: Any, verbose: Any
) -> list[tuple[str, Any]]:
    """Returns the results by name. Ctrl-C lets the job save, and then goes on its way."""
    calls, screen, table = handle.calls, _Screen(verbose), (Flag * len(flags))(*flags)
    job, news = None, _host.QUIET
    try:
        job = calls.start(handle.net, command.encode(), table, len(flags))
        handle.check(not job)
        try:
            news, message = _follow(handle, job, screen)
        except BaseException as error:
            calls.stop(job)
            if not isinstance(error, KeyboardInterrupt):
                screen = _Screen(verbose=False)
            news, _ = _follow(handle, job, screen)
            raise
        if news == _host.STOPPED:
            raise Stopped("the time limit is near, so the run was saved; the same call goes on")
        if news != _host.DONE:
            raise Error(message)
        count = c_int64()
        results = calls.results(job, count)
        return [(decode(results[i].name), take(results[i])) for i in range(count.value)]
    finally:
        arguments = (handle, job, (table, flags, loan))
        if job and news >= _host.DONE:
            _release(*arguments)
        elif job:  # a second Ctrl-C does not wait
            calls.stop(job)
            threading.Thread(target=_release, args=arguments).start()
        screen.clear()
