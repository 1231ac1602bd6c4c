"""What the races need of a compiled program, and the environment of the peers."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from race import Events

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
COMPILED = (ROOT / ".deps/peers-cache").resolve()

QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}
# malloc keeps what is freed: otherwise page faults can take half of a framework's step.
TUNED = QUIET | {
    "MALLOC_MMAP_THRESHOLD_": str(2**31 - 1),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_TOP_PAD_": str(2**28),
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TORCHINDUCTOR_CACHE_DIR": str(COMPILED / "torch"),
    "JAX_COMPILATION_CACHE_DIR": str(COMPILED / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "PYTHONPATH": str(BENCH),
}


def best_run(events: Events) -> float:
    return float(next(event["best_seconds"] for event in events if event["event"] == "bench"))


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChildProcessError(done.stderr)
    return done.stdout


def number_in(summary: str, pattern: str) -> int:
    (digits,) = re.findall(pattern, summary, re.MULTILINE)
    return int(digits.replace(",", ""))


def random_batch(summary: str, rows: int, zeros: float, folder: Path) -> Path:
    """In a folder of its own."""
    path = Path(tempfile.mkdtemp(dir=folder), "batch.npz")
    command = [sys.executable, str(BENCH / "make_batch.py"), str(path), str(rows), str(zeros)]
    subprocess.run(command, input=summary, text=True, check=True)
    return path


def write_reference(program: Path, rows: int, folder: Path) -> Path:
    """Returns the folder that peers/reference.py reads."""
    summary = output_of(program, "summary")
    batch = random_batch(summary, rows, 0, folder)
    data = [f"--data={batch}", f"--validation-data={batch}", "--validation-split=0"]
    train = [program, *data, f"--batch-size={rows}", "--device=cpu", "--json"]
    start = batch.parent / "start"
    output_of(*train, "--epochs=1", f"--out={start}")
    lines = output_of(*train, "--epochs=2", f"--out={start}-on", f"--weights={start}")
    events = map(json.loads, lines.splitlines())
    losses = [event["loss"] for event in events if event["event"] == "epoch"]
    parameters = number_in(summary, r"^Parameters .*?([\d,]+)[a-z ]*$")
    expected = json.dumps({"parameters": parameters, "losses": losses})
    (batch.parent / "expected.json").write_text(expected)
    return batch.parent


def processor() -> str:
    """Virtual machines often give only the brand, so the family and the model follow."""
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(\S.*?)\s*: (.*)$", text, re.MULTILINE))
    keys = "cpu family", "model", "CPU implementer", "CPU part"
    details = [f"{key} {facts[key]}" for key in keys if key in facts]
    details += sorted({"avx2", "avx512f", "avx512_bf16", "amx_bf16", "bf16"} & set(text.split()))
    return f"{facts.get('model name', os.uname().machine)} ({', '.join(details)})"
