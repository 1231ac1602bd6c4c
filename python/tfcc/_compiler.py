"""Runs the tfcc command."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._host import Error
from ._job import flag_values, spell

_IMPORTED = (".keras", ".h5", ".hdf5", ".onnx")


def _find_command() -> str:
    """That of this installation, even if its folder is not on the PATH."""
    site = Path(__file__).resolve().parents[1]
    prefix = site / "../../.." if site.name == "site-packages" else site  # as pip --target has it
    folders = [str(prefix / "bin"), sysconfig.get_path("scripts")]
    command = shutil.which("tfcc", path=os.pathsep.join(folders)) or shutil.which("tfcc")
    if not command:
        raise Error(f"the tfcc command is neither in {folders[-1]} nor on the PATH")
    return command


def _run(folder: Path, *words: Any) -> None:
    done = subprocess.run(
        [_find_command(), *words], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    said = done.stderr.decode(errors="replace").replace(f"{folder}/", "")
    if done.returncode:
        message = said.removeprefix("tfcc: ").removeprefix("error: ").rstrip()
        raise Error(message or f"tfcc ended with the status {done.returncode}")
    print(said, end="", file=sys.stderr)


def _spell_define(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_spell_define, value))}]"
    return spell(value)


def _words(flags: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in flags.items():
        if isinstance(value, Mapping):  # a flag that is repeated
            for key, item in value.items():
                text = _spell_define(item) if name == "define" else flag_values(name, item)[0]
                words.append(f"--{name}={key}={text}")
        elif value is True:
            words.append(f"--{name}")
        elif value is not None and value is not False:
            words.append(f"--{name}={flag_values(name, value)[0]}")
    return words


def is_text(model: Any) -> bool:
    return isinstance(model, str) and "{" in model and not os.path.exists(model)


def anchor_imports(source: str, folder: Path) -> str:
    """Text is compiled in a temporary folder, from which its imports would not be found."""
    pattern = re.compile(r'^([ \t]*import[ \t]+")([^"\n]+)', re.MULTILINE)
    return pattern.sub(lambda found: f"{found[1]}{folder.resolve() / found[2]}", source)


def build(model: Any, flags: dict[str, Any]) -> bytes:
    """Returns the shared object. `flags` keeps only those that its source would need again."""
    with tempfile.TemporaryDirectory(prefix="tfcc-") as name:
        folder = Path(name)
        if is_text(model):
            path = folder / "text.model"
            path.write_text(anchor_imports(model, Path()), encoding="utf-8")
        elif isinstance(model, (str, os.PathLike)):
            path = Path(model)
        else:
            path = folder / f"{model.name}.keras"
            model.save(str(path))
        if path.suffix.lower() in _IMPORTED or (path / "config.json").exists():
            names = ("shape", "batch_axis", "define")
            own = {name: flags.pop(name) for name in names if name in flags}
            written = folder / f"{path.stem}.model"
            _run(folder, "import", *_words(own), "-o", written, "--", path)
            path = written
            flags["weights"] = flags.get("weights") or written.with_suffix(".safetensors")
        _run(folder, "--host", *_words(flags), "-o", folder / "net.so", "--", path)
        flags.pop("weights", None)
        return (folder / "net.so").read_bytes()
