"""Times the Python package: its import, a fit beside the program's, and a call beside C's."""

import argparse
import json
import os
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from programs import BENCH, ROOT, output_of, processor

MNIST = ROOT / "models/mnist.model"
ROWS = 60000
IMPORT = "import numpy, time; t = time.perf_counter(); import tfcc; print(time.perf_counter() - t)"


def kilobytes(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key))


def time_fits(rounds: int, epochs: int) -> None:
    """Both from start to end, with all that they write. The files are in the page cache."""
    import tfcc

    random = np.random.default_rng(0)
    x = random.integers(1, 256, (ROWS, 28, 28), np.uint8)
    y = random.integers(0, 10, ROWS)
    np.save("x.npy", x)
    np.save("y.npy", y)
    output_of("tfcc", MNIST, "--cpu=native", "--gpu=none")
    program, package, growth = [], [], 0
    for number in range(rounds):
        began = time.perf_counter()
        output_of("./mnist", "--data=x.npy,y.npy", f"--epochs={epochs}", f"--out=program{number}")
        program.append(time.perf_counter() - began)
        net = tfcc.compile(MNIST, gpu="none")
        Path("/proc/self/clear_refs").write_text("5")
        resident, began = kilobytes("VmRSS"), time.perf_counter()
        net.fit(x, y, epochs=epochs, out=f"package{number}", verbose=False)
        package.append(time.perf_counter() - began)
        growth = max(growth, kilobytes("VmHWM") - resident)
    print(
        f"fit      {min(package):.3f} s, and the program {min(program):.3f} s: "
        f"{min(package) / min(program):.3f} times as long (target: at most 1.05)\n"
        f"memory   a fit adds {growth / 1024:.1f} MiB to the {x.nbytes / 2**20:.1f} of its images"
    )


def time_calls(rounds: int) -> None:
    import tfcc

    output_of("tfcc", MNIST, "--cpu=native", "--gpu=none", "--library")
    sources = BENCH / "native/call.c", "libmnist.a"
    output_of("cc", "-O2", "-I.", "-I", ROOT, *sources, "-o", "call", "-pthread", "-ldl", "-lm")
    in_c = min(json.loads(output_of("./call"))["seconds"] for _ in range(rounds))
    net = tfcc.compile(MNIST, gpu="none")
    net.load_weights("initial")
    row: np.ndarray = (1 + np.arange(28 * 28) % 251).astype(np.uint8).reshape(1, 28, 28)
    ours = min(timeit.repeat(lambda: net.predict(row), number=100, repeat=200 * rounds)) / 100
    print(
        f"predict  {ours * 1e6:.1f} us for one row, and in C {in_c * 1e6:.1f} us: "
        f"{(ours - in_c) * 1e6:.1f} us more (target: under 10)"
    )


def main() -> None:
    parser = argparse.ArgumentParser("bench/run.sh package", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--tfcc", type=Path, default=ROOT / "build/tfcc")
    options = parser.parse_args()
    os.environ["PATH"] = f"{options.tfcc.resolve().parent}:{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = str(ROOT / "python")
    sys.path.insert(0, str(ROOT / "python"))
    print(
        f"{processor()}, {len(os.sched_getaffinity(0))} cores; the best of {options.rounds} rounds"
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        seconds = min(float(output_of(sys.executable, "-c", IMPORT)) for _ in range(options.rounds))
        print(f"import   {seconds * 1e3:.1f} ms after NumPy's (target: under 50)")
        time_fits(options.rounds, options.epochs)
        time_calls(options.rounds)


if __name__ == "__main__":
    main()
