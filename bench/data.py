"""Times the reading of data, on files that it makes up in a temporary folder (about 1 GB)."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image
from programs import BENCH, ROOT, output_of, processor

RANDOM = np.random.default_rng(0)
ALLOWED = 256 << 20  # bytes of memory for the streamed U-Net
OPTIONS = argparse.Namespace()

# What was compared, its two times or sizes, and the most that their ratio may be.
Results = Iterator[tuple[str, float, float, float | None]]


def compiled(model: str, *flags: str, tfcc: Path | None = None) -> str:
    program = tempfile.mkdtemp(dir=".") + "/net"
    output_of(tfcc or OPTIONS.tfcc, ROOT / "models" / f"{model}.model", "-o", program, *flags)
    return program


def quick(model: str, *flags: str) -> str:
    return compiled(model, "--cpu=native", "--gpu=none", *flags)


def start(program: str, *flags: str, memory: int = resource.RLIM_INFINITY) -> subprocess.Popen[str]:
    command = [program, "--json", "--device=cpu", f"--out={tempfile.mkdtemp(dir='.')}", *flags]
    limit = ["prlimit", f"--data={memory}"] if memory != resource.RLIM_INFINITY else []
    return subprocess.Popen(
        limit + command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )


def await_event(process: subprocess.Popen[str], name: str) -> Any:
    for event in map(json.loads, process.stdout or []):
        if event["event"] == name:
            return event
    sys.exit(f"error: {process.args!r} ended without the event `{name}`")


def epoch_times(program: str, *flags: str) -> tuple[float, float]:
    """From the start of the program to the end of the first epoch, and the second epoch alone."""
    began = time.perf_counter()
    with start(program, "--epochs=2", *flags) as process:
        await_event(process, "epoch")
        first = time.perf_counter() - began
        second = await_event(process, "epoch")["seconds"]
        process.communicate()
    return first, second


def best_in_turns(*contenders: Callable[[], float]) -> list[float]:
    rounds = [[measure() for measure in contenders] for _ in range(OPTIONS.rounds)]
    return [min(times) for times in zip(*rounds, strict=True)]


def write_netcdf(path: str, first: int, arrays: dict[str, Any]) -> None:
    """NetCDF-4 is HDF5 with dimension scales. Rows are packed, shuffled and deflated, as ERA5's."""
    with h5py.File(path, "w") as file:
        shape = next(iter(arrays.values())).shape
        for name, length in zip(("time", "lat", "lon"), shape, strict=True):
            file[name] = np.arange(length) + (first if name == "time" else 0)
            file[name].make_scale(name)
        file["time"].attrs["units"] = "hours since 2000-01-01"
        for name, values in arrays.items():
            packed = np.round(values * 1000).astype("i2")
            chunks = (1, *shape[1:]) if values.ndim == 3 else None
            array = file.create_dataset(
                name, data=packed, chunks=chunks, shuffle=True, compression=1
            )
            array.attrs["scale_factor"] = np.float32(0.001)
            for axis, scale in zip(array.dims, ("time", "lat", "lon")[-values.ndim :], strict=True):
                axis.attach_scale(file[scale])


def smooth(*shape: int) -> Any:
    return RANDOM.normal(0, 0.02, shape).cumsum(1).cumsum(2)


def streaming() -> Results:
    rows, program = 512, quick("unet")
    source = smooth(rows, 64, 64)
    write_netcdf("first.nc", 0, {"field": source, "target": np.roll(source, 1, 1)})
    for number in range(4 * ALLOWED // (2 * source.size * 4)):
        shutil.copy("first.nc", f"part{number}.nc")

    def step_seconds(memory: int) -> float:
        with start(program, "--data=part*.nc", memory=memory) as process:
            await_event(process, "start")
            time.sleep(OPTIONS.seconds)
            process.terminate()
            return float(OPTIONS.seconds / await_event(process, "stop")["step"])

    streamed, held = best_in_turns(
        lambda: step_seconds(ALLOWED), lambda: step_seconds(resource.RLIM_INFINITY)
    )
    yield "a U-Net's step on 1 GiB of NetCDF: in 256 MiB, and held", streamed, held, 1 / 0.8


def write_photos(folder: str, count: int) -> None:
    for number in range(count):
        path = Path(folder, f"class{number % 3}", f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < 60:
            pixels = np.clip(128 + 30 * smooth(3, 240, 320).transpose(1, 2, 0), 0, 255)
            Image.fromarray(pixels.astype("u1")).save(path, quality=90)
        else:
            shutil.copy(path.with_name(f"{number % 60}.jpg"), path)


def first_epoch(program: str, *flags: str) -> float:
    shutil.rmtree("cache", ignore_errors=True)
    return epoch_times(program, *flags)[0]


def pictures() -> Results:
    write_photos("photos", 3000)
    program, flags = quick("photos"), ["--data=photos", "--validation-split=0"]

    def pytorch(mode: str) -> float:
        return float(output_of(sys.executable, BENCH / "peers/loader.py", "photos", mode))

    ours, trained, loaded = best_in_turns(
        lambda: first_epoch(program, *flags), lambda: pytorch("train"), lambda: pytorch("load")
    )
    yield "the first epoch on 3,000 JPEG files: tfcc, and PyTorch", ours, trained, 1
    yield "the same, and PyTorch's DataLoader without any training", ours, loaded, None
    paths = sorted(Path("photos").glob("*/*.jpg"))
    resized = [Image.open(path).resize((64, 64), Image.Resampling.BILINEAR) for path in paths]
    np.save("image.npy", np.stack([np.asarray(picture) for picture in resized]))
    np.save("label.npy", [int(path.parent.name[-1]) for path in paths])
    text = (
        (ROOT / "models/photos.model")
        .read_text()
        .replace("picture(side, side, 3)", "u8[64, 64, 3]")
    )
    Path("arrays.model").write_text(text)
    output_of(OPTIONS.tfcc, "arrays.model", "--cpu=native", "--gpu=none")
    arrays = ["--data=image=image.npy,label=label.npy", "--validation-split=0"]
    folder, npy = best_in_turns(
        lambda: sum(epoch_times(program, *flags)), lambda: sum(epoch_times("./arrays", *arrays))
    )
    yield "a later job of two epochs: on the folder, and on npy", folder, npy, 1.1


def write_table(path: str, rows: int) -> None:
    minutes: Any = np.arange(rows).astype("datetime64[m]")
    lines = (f"{minute},{np.sin(row / 50):.3f}\n" for row, minute in enumerate(minutes))
    Path(path).write_text("Date,Temp\n" + "".join(lines))


def write_days(folder: str, files: int) -> None:
    os.mkdir(folder)
    values = smooth(24, 8, 8)
    for day in range(files):
        write_netcdf(
            f"{folder}/{day}.nc", 24 * day, {"t2m": values, "sst": values, "land": values[0]}
        )


def growth() -> Results:
    cases: list[tuple[str, str, Callable[[str, int], None], int, str]] = [
        ("rows of a dated table", quick("weather"), write_table, 100_000, ""),
        ("NetCDF files", quick("emulator", "-Dgrid=[8,8]"), write_days, 100, "/*.nc"),
        ("pictures", quick("photos", "-Dside=16"), write_photos, 500, ""),
    ]
    for what, program, write, count, pattern in cases:
        paths = [f"grown-{count * factor}-{what[0]}" for factor in (10, 1)]
        write(paths[0], 10 * count)
        write(paths[1], count)
        runs = [partial(first_epoch, program, f"--data={path}{pattern}") for path in paths]
        large, small = best_in_turns(*runs)
        yield f"loading and an epoch: {10 * count:,} {what}, and a tenth", large, small, 11


def mnist() -> Results:
    if not OPTIONS.before:
        return
    programs = [compiled("mnist", "--gpu=none", tfcc=tfcc) for tfcc in (None, OPTIONS.before)]
    now, before = best_in_turns(
        *(partial(first_epoch, p, "--data=fashion_mnist") for p in programs)
    )
    yield "mnist to the end of its first epoch: now, and --before", now, before, 1
    now, before = (os.path.getsize(program) / 1e6 for program in programs)
    yield "its program without GPU code, in MB: now, and --before", now, before, 1.2


def main() -> None:
    parts = {part.__name__: part for part in (streaming, pictures, growth, mnist)}
    parser = argparse.ArgumentParser(prog="bench/run.sh data", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15, help="of each turn of the U-Net")
    parser.add_argument("--tfcc", type=os.path.abspath, default=ROOT / "build/tfcc")
    parser.add_argument("--before", type=os.path.abspath, help="an earlier tfcc, for `mnist`")
    parser.parse_args(namespace=OPTIONS)
    print(processor(), f"on {len(os.sched_getaffinity(0))} cores; the best turn, in seconds")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        os.chdir(folder)
        os.environ["TFCC_PICTURE_CACHE"] = "cache"
        for name in OPTIONS.parts or parts:
            for what, first, second, most in parts[name]():
                target = f"  (at most {most:g})" if most else ""
                print(
                    f"{what:62}{first:9.3g}{second:9.3g}{first / second:7.2f}{target}", flush=True
                )


if __name__ == "__main__":
    main()
