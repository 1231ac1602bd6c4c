"""Times whole training procedures: a PINN to a given accuracy, and a step of a GAN."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import race
from cole_hopf import POINTS, relative_error
from programs import ROOT, TUNED, best_run, output_of, processor

OPTIONS = argparse.Namespace()


def compiled(source: str, *flags: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    (folder / "net.model").write_text(source)
    output_of(OPTIONS.tfcc, folder / "net.model", "-o", folder / "net", "--gpu=none", *flags)
    return folder / "net"


def burgers_source() -> str:
    return str((ROOT / "models/burgers.model").read_text())


def trained(program: Path, out: str, *flags: str) -> tuple[float, float]:
    """The seconds from start to exit, and the error."""
    start = time.perf_counter()
    output_of(program, f"--out={out}", *flags)
    seconds = time.perf_counter() - start
    output_of(program, "predict", f"--out={out}", "--data=points.npy", "--to=u.npy")
    return seconds, relative_error(np.load("u.npy"))


def progress(program: Path) -> Iterator[tuple[float, float]]:
    """Each epoch of the last stage is a job that extends the run, and all their times count."""
    out, total = tempfile.mkdtemp(dir="."), 0.0
    for epochs in range(1, sys.maxsize):
        seconds, error = trained(program, out, f"--epochs={epochs}")
        total += seconds
        yield total, error


def accuracy() -> None:
    program = compiled(burgers_source(), f"--precision={OPTIONS.precision}")
    length = [f"--epochs={OPTIONS.epochs}"] if OPTIONS.epochs else []
    for seed in range(OPTIONS.seeds):
        seconds, error = trained(program, tempfile.mkdtemp(dir="."), f"--seed={seed}", *length)
        print(f"burgers, seed {seed}: an error of {error:.1e} in {seconds:.1f} s", flush=True)


def burgers() -> None:
    command = [sys.executable, "-m", "peers.burgers", str(OPTIONS.seconds)]
    lines = subprocess.check_output(command, env=os.environ | TUNED, text=True).splitlines()
    theirs, goal = min(map(json.loads, lines), key=lambda pair: pair[1])
    print(f"burgers: PyTorch's L-BFGS has its least error, {goal:.1e}, after {theirs:.1f} s")
    for method in "bfgs", "lbfgs":
        program = compiled(burgers_source().replace("= bfgs(", f"= {method}("))
        seconds, error = next(p for p in progress(program) if p[1] <= goal or p[0] > theirs / 3)
        ratio = f"{theirs / seconds:.1f} times as fast" if error <= goal else "which is not enough"
        print(
            f"  tfcc's {method}: {error:.1e} after {seconds:.1f} s, {ratio} (goal 10)", flush=True
        )


def gan() -> None:
    for width in "256", "32":
        program = compiled((ROOT / "models/gan.model").read_text(), f"-Dwidth={width}")
        peers = ["gan-torch", "gan-torch-compile", "gan-jax"]
        contenders: list[race.Contender | race.Peer] = [
            race.Steps("tfcc", [program, "bench", "--json"], best_run),
            *(race.Peer(name, ["step", width], TUNED) for name in peers),
        ]
        result = race.run(race.Race("gan", 0, 2), contenders, OPTIONS.rounds, Path.cwd())
        if result.failed:
            sys.exit(f"error: {', '.join(result.failed)} failed")
        times = [f"{name} {own.seconds * 1e3:.2f}" for name, own in result.figures.items()]
        print(f"gan of width {width}, ms a step: {', '.join(times).replace('gan-', '')}")
        print(f"  tfcc is {result.ratio():.2f} times as fast as the fastest peer (goal 2)")


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, burgers, gan)}
    parser = argparse.ArgumentParser(prog="bench/run.sh procedures", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--seeds", type=int, default=3, help="for `accuracy`")
    parser.add_argument("--precision", default="f32", help="for `accuracy`")
    parser.add_argument("--epochs", type=int, help="of BFGS, for `accuracy`")
    parser.add_argument(
        "--seconds", type=float, default=120, help="that PyTorch gets for `burgers`"
    )
    parser.add_argument("--rounds", type=int, default=3, help="of `gan`")
    parser.add_argument("--tfcc", type=os.path.abspath, default=ROOT / "build/tfcc")
    parser.parse_args(namespace=OPTIONS)
    print(processor(), f"on {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        np.save("points.npy", POINTS)
        for name in OPTIONS.parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()
