"""Times a study of a tabular MLP with five folds, beside Keras with Optuna and JAX's vmap."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from programs import BENCH, ROOT, TUNED, output_of, processor

TRIALS, ROWS, FEATURES = 200, 1000, 20
SWEEP = ["./net", "sweep", "lr=log:1e-4..1e-1", "rate=0..0.5", "--data=table.npz", "--json"]
CORES = sorted(os.sched_getaffinity(0))
TARGETS = {"keras": 50, "jax": 3, "tfcc on one core": 0.95 * len(CORES)}


@dataclass
class Result:
    seconds: float  # for the trials that were run
    trials: int
    best: float
    set_up: float = 0  # a peer imports and compiles once, and that is not counted


def write_table() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, FEATURES)).astype(np.float32)
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:8].sum(1) / 2
    y = signal + random.normal(0, 0.5, ROWS) > 0
    np.savez("table.npz", x_train=x, y_train=y[:, None].astype(np.float32))


def on_cores(cores: list[int], *command: object) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


def time_tfcc(cores: list[int]) -> Result:
    """From the start of the program to its end, with all that it writes."""
    began = time.perf_counter()
    flags = f"--trials={TRIALS}", "--folds=5", "--out=study", "--restart"
    events = output_of(*on_cores(cores, *SWEEP, *flags))
    seconds = time.perf_counter() - began
    return Result(seconds, TRIALS, json.loads(events.splitlines()[-1])["best"]["val_loss"])


def time_peer(peer: str, trials: int, shares: list[list[int]], *width: int) -> Result:
    """One process for each share of the cores, each with as many of tfcc's own trials."""
    each = trials // len(shares)
    command = [sys.executable, "-m", "peers.study", peer, "study/trials.csv"]
    path = os.pathsep.join([str(BENCH), os.environ.get("PYTHONPATH", "")])
    began = time.perf_counter()
    processes = [
        subprocess.Popen(
            on_cores(cores, *command, i * each, (i + 1) * each, *width),
            stdout=subprocess.PIPE,
            env=os.environ | TUNED | {"PYTHONPATH": path},
        )
        for i, cores in enumerate(shares)
    ]
    answers = [json.loads(process.communicate()[0]) for process in processes]
    set_up = max(answer["set_up"] for answer in answers)
    seconds = time.perf_counter() - began - set_up
    return Result(seconds, each * len(shares), min(answer["best"] for answer in answers), set_up)


def peak_megabytes(trials: int) -> float:
    """Read while it runs, since what wait4 reports for a child begins at its parent's size."""
    flags = f"--trials={trials}", "--folds=2", "--epochs=1", "--out=many", "--restart"
    with subprocess.Popen(
        SWEEP + list(flags), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        status, peak = Path(f"/proc/{run.pid}/status"), 0
        for _ in run.stdout or []:
            lines = status.read_text().splitlines()
            peak = max([peak] + [int(line.split()[1]) for line in lines if "VmHWM" in line])
    return peak / 1024


def contenders(options: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    apart = [[core] for core in CORES]
    jax = partial(time_peer, "jax", options.jax_trials)
    each = options.jax_trials // len(CORES)
    all_of_them = {
        "tfcc": partial(time_tfcc, CORES),
        "tfcc on one core": partial(time_tfcc, CORES[:1]),
        "keras": partial(time_peer, "keras", options.keras_trials * len(CORES), apart),
        "jax, all trials in one vmap": partial(jax, [CORES], options.jax_trials),
        "jax, a process a core, each one vmap": partial(jax, apart, each),
        "jax, a process a core, vmap over the folds": partial(jax, apart, 1),
    }
    return {
        name: run for name, run in all_of_them.items() if name.startswith(("tfcc", *options.who))
    }


def report(results: dict[str, Result]) -> None:
    ours = results["tfcc"].seconds / TRIALS
    for name, result in results.items():
        line = (
            f"{name:44}{result.seconds:7.2f} s for {result.trials:3} trials, best {result.best:.3f}"
        )
        if target := TARGETS.get(name.split(",")[0]):
            ratio = result.seconds / result.trials / ours
            line += f": {ratio:.2f} times as long a trial"
            line += f" (target {target:g}{'' if ratio >= target else ', MISSED'})"
        print(
            line + (f", after {result.set_up:.1f} s to start" if result.set_up else ""), flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser("bench/run.sh study", description=__doc__)
    parser.add_argument("--who", type=lambda names: names.split(","), default=["keras", "jax"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keras-trials", type=int, default=2, help="for each core")
    parser.add_argument("--jax-trials", type=int, default=TRIALS)
    parser.add_argument(
        "--tfcc", type=lambda path: Path(path).resolve(), default=ROOT / "build/tfcc"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_table()
        model = BENCH / "models/tabular.model"
        output_of(options.tfcc, model, "-o", "net", "--cpu=native", "--gpu=none")
        print(f"{processor()}, {len(CORES)} cores; the best of {options.rounds} rounds")
        runs = contenders(options)
        rounds = [{name: run() for name, run in runs.items()} for _ in range(options.rounds)]
        report({name: min((r[name] for r in rounds), key=lambda r: r.seconds) for name in runs})
        for trials in 100, 1000, 10000:
            print(f"{trials:6} trials of one epoch: {peak_megabytes(trials):.1f} MB at most")


if __name__ == "__main__":
    main()
