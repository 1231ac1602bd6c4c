"""scaling.py PROGRAMS OUT: times a step on 1, 2, 4 and so on up to all cores, beside PyTorch.
PROGRAMS is a folder of compiled models. `bench/run.sh scaling` compiles them and does the same."""

import os
import sys
import tempfile
from pathlib import Path

from chart import duration, scaling_chart
from programs import TUNED, best_run, output_of, processor, write_reference
from race import Entries, Peer, Race, Steps, run
from workloads import NETWORKS, STEPS

# With the target for PyTorch's time over tfcc's, from so many cores on.
SCALED = {"cifar10": 2, "resnet20": 2, "gpt": 2, "unet": None, "forecaster": None}
TARGET_CORES, TARGET_SPEEDUP = 16, 11
RANDOM_IMAGES = """import sys, numpy
rows, random = int(sys.argv[2]), numpy.random.default_rng(0)
images = random.integers(0, 256, (rows, 32, 32, 3), numpy.uint8)
numpy.savez(sys.argv[1], x_train=images, y_train=random.integers(0, 10, rows))"""


def core_sets() -> list[list[int]]:
    """Whole cores come before their siblings, and those that share a cache come together."""
    allowed, seats = os.sched_getaffinity(0), {}
    for line in output_of("lscpu", "--parse=CPU,CORE,SOCKET,CACHE").splitlines():
        fields = line.replace(":", ",").split(",")
        if fields[0].isdigit() and int(fields[0]) in allowed:
            cpu, core, socket, last_cache = (int(fields[i] or 0) for i in (0, 1, 2, -1))
            seats[cpu] = socket, last_cache, core
    first = {seats[cpu]: cpu for cpu in sorted(seats, reverse=True)}
    cores = [first[seat] for seat in sorted(first)]
    cpus = cores + sorted(allowed - set(cores))
    counts = {1 << power for power in range(len(cores).bit_length())} | {len(cores), len(cpus)}
    return [cpus[:count] for count in sorted(counts)]


def scaling_races(name: str, program: Path, folder: Path) -> Entries:
    if name in STEPS:
        task = ["step", name, str(write_reference(program, STEPS[name].rows, folder))]
    else:  # an epoch of one batch
        task = ["epoch", name, str(folder / "images.npz")]
        output_of(sys.executable, "-c", RANDOM_IMAGES, task[-1], NETWORKS[name].batch)
    for cpus in core_sets():
        listed, count = ",".join(map(str, cpus)), len(cpus)
        command: list[str | Path] = ["taskset", "-c", listed, program, "bench", "--json"]
        flags = ["--device=cpu", f"--threads={count}"]
        ours = Steps("tfcc", [*command, *flags], best_run, {"TFCC_EXACT_THREADS": "1"})
        target = SCALED[name] if count == TARGET_CORES else None
        race = Race(f"{name}, on {count}", 0, target, cores=count)
        yield race, [ours, Peer("torch", ["on_cores", listed, *task], TUNED)]


def report_scaling(races: list[Race], machine: str, out: Path) -> None:
    networks: dict[str, list[Race]] = {}
    for race in filter(Race.is_contested, races):
        networks.setdefault(race.name.partition(",")[0], []).append(race)
    lines = [machine, f"{'':12}{'cores':>6}{'tfcc':>10}{'speed-up':>10}{'PyTorch':>10}{'ratio':>7}"]
    for name, own in networks.items():
        for race in own:
            ours, theirs = race.figures["tfcc"].seconds, race.figures["torch"].seconds
            speedup = own[0].figures["tfcc"].seconds / ours
            figures = (
                f"{duration(ours):>10}{speedup:10.1f}{duration(theirs):>10}{theirs / ours:7.1f}"
            )
            targets = f"  (targets {TARGET_SPEEDUP} and {race.target:g})" if race.target else ""
            lines.append(f"{name:12}{race.cores:6}{figures}{targets}")
    print("", *lines, sep="\n")
    (out / "scaling.txt").write_text("\n".join(lines) + "\n")
    (out / "scaling.svg").write_text(scaling_chart(networks, machine))


def main() -> None:
    programs, out = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        races = [
            run(race, contenders, 2, Path(folder))
            for name in SCALED
            if (programs / name).exists()
            for race, contenders in scaling_races(name, programs / name, Path(folder))
        ]
    report_scaling(races, processor(), out)
    if not races or any(race.failed for race in races):
        sys.exit("error: a contender failed")


if __name__ == "__main__":
    main()
