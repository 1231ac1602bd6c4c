"""Sets exported files before ONNX's checker and ONNX Runtime. The argument is the build folder.

Graphs must give what the interpreter does. The files of models/ and random ones must give what
their compiled libraries do, before and after `tfcc import`. TFCC_SEEDS chooses the random ones.
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(sys.argv[1]).resolve()
TYPES = {"float": np.float32, "double": np.float64, "int32": np.int32, "uint8": np.uint8}


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stderr


def tfcc(*words):
    run(BUILD / "tfcc", *words)


def opened(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options)


def type_of(declared):
    return TYPES[declared.type.removeprefix("tensor(").removesuffix(")")]


def assert_near(found, wanted, what, share=1e-4):
    """To that share of the largest element, or of 1."""
    scale = np.abs(wanted[np.isfinite(wanted)], dtype=float).max(initial=1)
    assert found.shape == wanted.shape, f"{what}: {found.shape}, not {wanted.shape}"
    np.testing.assert_allclose(found, wanted, rtol=0, atol=share * scale, err_msg=what)


def check_graph(path):
    session, arrays = opened(path), load_file(path.with_suffix(".safetensors"))
    inputs = {x.name: arrays[x.name].astype(type_of(x)) for x in session.get_inputs()}
    has_all_digits = b"Erf" not in path.read_bytes()
    for index, found in enumerate(session.run(None, inputs)):
        with np.errstate(over="ignore"):
            wanted = arrays[f"output {index}"].astype(found.dtype)
        wanted = np.broadcast_to(wanted, found.shape[:1] + wanted.shape[1:])
        share = 1e-10 if found.dtype == np.float64 and has_all_digits else 1e-4
        assert_near(found, wanted, f"output {index}", share)


class Library:
    """A model file, compiled."""

    def __init__(self, source, folder):
        tfcc(source, "--library", "--cpu=native", "--gpu=none", "-o", folder)
        (path,) = Path(folder).resolve().glob("lib*.so")
        self.code, self.name, self.handle = ctypes.CDLL(path), path.stem[3:], ctypes.c_void_p()
        assert getattr(self.code, f"{self.name}_create")(ctypes.byref(self.handle), None, 0) == 0

    def call(self, function, *arguments):
        error = getattr(self.code, f"{self.name}_error")
        error.restype = ctypes.c_char_p
        status = getattr(self.code, f"{self.name}_{function}")(self.handle, *arguments)
        assert status == 0, error(self.handle)

    def predict(self, function, rows, inputs, like):
        outputs = [np.zeros_like(y) for y in like]
        self.call(function, ctypes.c_int64(rows), *(x.ctypes for x in [*inputs, *outputs]))
        return outputs


def made_up(session, rows, source):
    """Inputs, with gaps if the model takes them."""
    random, inputs = np.random.default_rng(rows), {}
    for x in session.get_inputs():
        shape = [rows if length == "batch" else length for length in x.shape]
        if type_of(x) == np.float32:
            inputs[x.name] = random.uniform(-1, 1, shape).astype(np.float32)
            if "nan_to_num" in source and "batch" in x.shape:
                inputs[x.name][random.random(shape) < 0.1] = np.nan
        else:
            inputs[x.name] = random.integers(
                256 if type_of(x) == np.uint8 else 3, size=shape
            ).astype(type_of(x))
    return inputs


def compare(path, library, function, source, is_imported=False):
    session = opened(path)
    draws = b"RandomUniformLike" in Path(path).read_bytes()
    for rows in 1, 5:
        inputs = made_up(session, rows, source)
        found = session.run(None, inputs)
        if draws or not inputs:
            assert all(np.isfinite(y).all() for y in found)
            return False
        given = [  # an imported model has no fixed fields
            np.stack([inputs[x.name]] * rows)
            if is_imported and "batch" not in x.shape
            else inputs[x.name]
            for x in session.get_inputs()
        ]
        for y, wanted in zip(found, library.predict(function, rows, given, found), strict=True):
            assert_near(y, wanted, f"{path} at {rows} rows")
    return True


def check_model(path):
    source = path.read_text()
    first, *further = re.findall(r"^model (\w+)", source, re.MULTILINE)
    library = Library(path, "own")
    library.call("load_weights", b"initial")
    library.call("set_option", b"seed", ctypes.c_float(0))
    library.call("save_weights", b"first.safetensors")
    tfcc("export", path, "--weights=initial", "-o", "initial.onnx")
    compare("initial.onnx", library, "predict", source)

    # First weights have zeros for biases and ones for scales, which would hide mistakes.
    random, weights = np.random.default_rng(0), load_file("first.safetensors")
    for values in weights.values():
        values += random.uniform(-0.1, 0.1, values.shape) * (values.std() == 0)
    save_file(weights, "other.safetensors")
    library.call("load_weights", b"other.safetensors")
    for name in first, *further:
        tfcc("export", path, "--weights=other.safetensors", "--model", name, "-o", f"{name}.onnx")
        function = "predict" if name == first else f"predict_{name}"
        if not compare(f"{name}.onnx", library, function, source):
            continue
        tfcc("import", f"{name}.onnx", "-o", f"{name}_again.model")
        again = Library(f"{name}_again.model", f"{name}_again")
        again.call("load_weights", f"{name}_again.safetensors".encode())
        compare(f"{name}.onnx", again, "predict", source, is_imported=True)


def verdict(path):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            (check_model if path.suffix == ".model" else check_graph)(path)
        except Exception as error:
            return f"FAILED {path.name}: {error}"
    return None


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        run(
            BUILD / "tests/test_export",
            "--filter=round_trip/*",
            env=os.environ | {"TFCC_EXPORT_CASES": folder},
        )
        models = sorted(Path(folder).glob("*.model"))
        paths = [
            *sorted(ROOT.glob("models/*.model")),
            *models[: None if "TFCC_SEEDS" in os.environ else 4],
            *sorted(Path(folder).glob("*.onnx")),
        ]
        failures = [failure for failure in pool.map(verdict, paths) if failure]
    print(*failures, f"{len(paths) - len(failures)} of {len(paths)} passed", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
