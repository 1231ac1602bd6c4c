"""Measures tfcc and its peers in turns, on the cores that this process may use (see taskset)."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean

from chart import chart, duration
from parts import Parts, total_speed
from programs import ROOT, output_of, processor
from race import Race, run
from scaling import report_scaling

PARTS = (
    "job train step families peak long predict autocast bf16 f64 "
    "augmented dense conv imported library sharing scaling ranks"
).split()
MEAN_TARGETS = {"families": 3, "dense": 1.0, "conv": 1.3}  # for a part's geometric mean
CHARTED = ["train", "step", "families"]


def read_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {part:11}{getattr(Parts, part).__doc__}" for part in PARTS)
    parser = argparse.ArgumentParser(
        "bench/run.sh [--python PATH]",
        description=__doc__,
        epilog=f"parts:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--only", default="", metavar="REGEX", help="races whose names match")
    parser.add_argument(
        "--who", type=lambda names: names.split(","), metavar="LIST", help="as in tfcc,torch"
    )
    parser.add_argument("--flags", default="", help="more for tfcc, as in --flags=--blas")
    parser.add_argument("--rounds", type=int, default=3, help="0 only fills the caches")
    parser.add_argument("--tfcc", type=Path, default=ROOT / "build/tfcc")
    parser.add_argument("--out", type=Path, default=ROOT / "build/bench", help="chart and JSON")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    return arguments


def peer_versions() -> str:
    wanted = {"torch", "jax", "tensorflow", "tensorflow_cpu", "keras", "onnxruntime"}
    found = {f"{p.name} {p.version}" for p in distributions() if p.name.replace("-", "_") in wanted}
    return ", ".join(sorted(found))


def verdict(ratio: float, target: float | None) -> str:
    return f" (target {target:g}{'' if ratio >= target else ', MISSED'})" if target else ""


def headline(race: Race) -> str:
    notes = [f"{name} FAILED" for name in race.failed]
    if race.is_contested():
        ratio, less = race.ratio(), race.memory_ratio()
        notes.append(f"{ratio:.2f} times {race.rival()}{verdict(ratio, race.target)}")
        if race.memory_target:
            notes.append(f"in {less:.1f} times less memory{verdict(less, race.memory_target)}")
    if race.most_megabytes and "tfcc" in race.figures:
        used, most = race.figures["tfcc"].megabytes, race.most_megabytes
        notes.append(f"{used:.0f} MB (target under {most:g}{'' if used < most else ', MISSED'})")
    return f"{race.name}: {', '.join(notes)}".removesuffix(": ")


def show(race: Race, peak: float) -> None:
    print(headline(race), flush=True)
    for name, figures in sorted(race.figures.items(), key=lambda item: item[1].seconds):
        share = f"{race.flops / figures.seconds / 1e9 / peak:7.0%} of peak" if race.flops else ""
        time, memory = duration(figures.seconds), figures.megabytes
        print(f"  {name:20}{time:>10}{share:15}{memory:7.0f} MB", flush=True)


def run_part(parts: Parts, part: str, rounds: int, peak: float) -> list[Race]:
    print(f"\n== {getattr(Parts, part).__doc__}")
    races = []
    for race, contenders in getattr(parts, part)():
        if chosen := [contender for contender in contenders if parts.invites(contender.name)]:
            races.append(run(race, chosen, rounds, parts.folder))
            show(race, peak)
    return races


def sum_up(part: str, races: list[Race]) -> None:
    for race in races:
        print(f"{part:11}{headline(race)}")
    ratios = [race.ratio() for race in races if race.is_contested()]
    if len(ratios) > 1:
        mean = geometric_mean(ratios)
        result = f"{mean:.2f}{verdict(mean, MEAN_TARGETS.get(part))}, least {min(ratios):.2f}"
        print(f"{part:11}geometric mean of {len(ratios)}: {result}")


def main() -> None:
    arguments = read_arguments()
    folders = [*os.environ.get("TFCC_DATA", "").split(":"), str(ROOT / ".deps/data")]
    os.environ["TFCC_DATA"] = ":".join(os.path.abspath(folder) for folder in folders if folder)
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        tfcc, flags = arguments.tfcc.resolve(), arguments.flags.split()
        parts = Parts(tfcc, flags, Path(folder), arguments.who, arguments.only)
        peak = (
            total_speed(list(map(json.loads, output_of(*parts.on_all_cores()).splitlines()))) / 1e9
        )
        machine, versions = f"{processor()}, {cores} cores", peer_versions()
        print(f"{machine}, {peak:.0f} GFLOP/s at peak")
        print(f"{versions}; the best of {arguments.rounds} rounds")
        results = {
            part: run_part(parts, part, arguments.rounds, peak) for part in arguments.parts or PARTS
        }

    print(f"\n== All ratios, on {machine}")
    for part, result in results.items():
        sum_up(part, result)
    arguments.out.mkdir(parents=True, exist_ok=True)
    races = {part: [asdict(race) for race in races] for part, races in results.items()}
    record = {"machine": machine, "peers": versions, "peak_gflops": peak, "races": races}
    (arguments.out / "results.json").write_text(json.dumps(record, indent=1))
    headlines = [race for part in CHARTED for race in results.get(part, [])]
    if charted := [race for race in headlines if race.is_contested()]:
        (arguments.out / "chart.svg").write_text(chart(charted, machine))
    if "scaling" in results:
        report_scaling(results["scaling"], machine, arguments.out)
    print(f"\nResults are in {arguments.out}")
    if any(race.failed for result in results.values() for race in result):
        sys.exit("error: a contender failed")


if __name__ == "__main__":
    try:
        main()
    except (ChildProcessError, subprocess.CalledProcessError) as failure:
        sys.exit(f"error: {failure}")
