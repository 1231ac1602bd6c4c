"""The parts of the benchmark. Each yields races, with their contenders, ready to be run."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from programs import (
    BENCH,
    QUIET,
    ROOT,
    TUNED,
    best_run,
    number_in,
    output_of,
    random_batch,
    write_reference,
)
from race import Contender, Entries, Events, Peer, Race, Steps
from scaling import SCALED, scaling_races
from workloads import (
    CONV_MODEL,
    CONV_SWEEP,
    DENSE_SWEEP,
    EXAMPLES,
    FAMILIES,
    NETWORKS,
    PRETRAINED,
    ROWS,
    STEPS,
)

DOWNLOADS = ROOT / ".deps/pretrained"
OPEN_MPI_AS_ANYONE = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
NATIVE = "--cpu", "native"
TRAINERS = ["keras", "torch", "torch-compile", "jax"]
STEPPERS = ["tensorflow", "torch", "torch-compile", "jax"]
HAS_BF16 = "bf16" in Path("/proc/cpuinfo").read_text()
ZERO_SHARES = {"no zeros": 0, "80% zeros": 0.8}  # MNIST has 81%

DENSE_SOURCE = "model layer(x: f32[{}]) {{ dense(x, {}, use_bias = false) }}\n"
# The scale is there so that the convolution's input needs its gradient too.
CONV_SOURCE = """
model layer(x: f32[{side}, {side}, {channels}]) {{
  param scale = ones([{channels}])
  conv2d(x * scale, {filters}, {kernel}, strides = {stride}, use_bias = false)
}}
def energy(y_true, y_pred) {{ sum(square(y_pred)) - y_true }}
train {{
  loss = energy
  target = f32
  optimizer = sgd(learning_rate = 1e-6)
  batch_size = {batch}
}}
"""


def last_seconds(events: Events) -> float:
    return float(events[-1]["seconds"])


def best_epoch(events: Events) -> float:
    return float(min([event["seconds"] for event in events if event["event"] == "epoch"][1:]))


def total_speed(events: Events) -> float:
    return float(sum(event["flops_per_second"] for event in events))


@dataclass
class Parts:
    tfcc: Path
    flags: list[str]
    folder: Path
    invited: list[str] | None
    pattern: str
    made: dict[object, Path] = field(default_factory=dict)

    def wants(self, race: Race) -> bool:
        return bool(re.search(self.pattern, race.name))

    def invites(self, name: str) -> bool:
        return self.invited is None or name in self.invited

    def program(self, source: str, *flags: str) -> Path:
        """In a folder of its own."""
        if (source, flags) not in self.made:
            folder = Path(tempfile.mkdtemp(dir=self.folder))
            (folder / "program.model").write_text(source)
            command: list[str | Path] = [self.tfcc, "program.model", "--gpu", "none", *flags]
            subprocess.run([*command, *self.flags], cwd=folder, check=True)
            self.made[source, flags] = folder / "program"
        return self.made[source, flags]

    def native(self, name: str, *flags: str) -> Path:
        program = self.folder / name
        if not program.exists():
            command: list[str | Path] = ["cc", "-O2", "-I", ROOT, BENCH / f"native/{name}.c"]
            subprocess.run([*command, "-o", program, *flags, "-lm"], check=True)
        return program

    def data(self, name: str) -> Path:
        path = self.folder / f"{name}.npz"
        copy: list[str | Path] = [sys.executable, BENCH / "copy_data.py", name, path]
        if not path.exists() and subprocess.run(copy, stderr=subprocess.DEVNULL).returncode:
            subprocess.run([self.tfcc, "fetch", name], check=True)
            subprocess.run(copy, check=True)
        return path

    def summary(self, source: str) -> str:
        (self.folder / "checked.model").write_text(source)
        return output_of(self.tfcc, "check", self.folder / "checked.model")

    def batch(self, source: str, rows: int, zeros: float = 0) -> Path:
        return random_batch(self.summary(source), rows, zeros, self.folder)

    def reference(self, source: str, rows: int) -> Path:
        if (source, rows) not in self.made:
            program = self.program(source, *NATIVE)
            self.made[source, rows] = write_reference(program, rows, self.folder)
        return self.made[source, rows]

    def peers(self, names: list[str], *task: object) -> list[Peer]:
        return [Peer(name, list(map(str, task)), TUNED) for name in names]

    def timed_steps(self, source: str, *flags: str, precision: str | None = None) -> Contender:
        program = self.program(
            source, *NATIVE, *([f"--precision={precision}"] if precision else [])
        )
        return Steps("tfcc", [program, "bench", "--json", *flags], best_run)

    def step_race(self, name: str, title: str, target: float | None) -> Race:
        """The gradients cost two more products for each, but the input needs none."""
        step, summary = STEPS[name], self.summary(plain_source(name))
        first = number_in(summary, r"^Layer .*\n.* ([\d,]+)$")
        flops = 3 * number_in(summary, r"^FLOPs +([\d,]+)") - first
        return Race(f"{name}, {title}", step.rows * step.evaluations * flops, target)

    def our_step(self, name: str, precision: str | None = None) -> Contender:
        rows = STEPS[name].rows
        return self.timed_steps(plain_source(name), f"--batch-size={rows}", precision=precision)

    def their_steps(self, name: str, peers: list[str]) -> Iterator[Peer]:
        for peer in filter(self.invites, peers):
            source = plain_source(name)
            if "compile" in peer and "lstm(" in source:
                continue  # torch.compile leaves an LSTM to the eager mode
            if "torch" in peer and "strides" in source:
                source = source.replace('"same"', '"half"')  # PyTorch pads both sides alike
            yield from self.peers([peer], "step", name, self.reference(source, STEPS[name].rows))

    def three_epochs(self, name: str, *flags: str) -> list[str | Path]:
        data, program = self.data(NETWORKS[name].data), self.program(model_source(name), *flags)
        return [program, "--data", data, "--epochs", "3", "--restart", "--json"]

    def job(self) -> Entries:
        """./mnist from start to exit, against the plain Keras script"""
        race = Race("mnist, whole job", 5 * ROWS["mnist"] * NETWORKS["mnist"].flops(True), 15, 10)
        if self.wants(race):
            data, program = self.data("mnist"), self.program(model_source("mnist"))
            script: list[str | Path] = [sys.executable, BENCH / "peers/keras_script.py", data]
            ours = Contender("tfcc", [program, "--data", data, "--restart"])
            yield race, [ours, Contender("keras-script", script, environment=QUIET)]

    def train(self) -> Entries:
        """An epoch of each network, and one run of conv.model"""
        for name, network in NETWORKS.items():
            race = Race(f"{name}, an epoch", ROWS[network.data] * network.flops(True), 3)
            if self.wants(race):
                ours = Contender("tfcc", self.three_epochs(name), best_epoch)
                yield race, [ours, *self.peers(TRAINERS, "epoch", name, self.data(network.data))]
        race = Race("conv, a run", CONV_MODEL.flops(), 1.2)
        if self.wants(race):
            ours = self.timed_steps(model_source("conv"))
            yield race, [ours, *self.peers(TRAINERS, "conv")]

    def step(self) -> Entries:
        """One training step of the U-Net, ResNet-20, the LSTM and the GPT"""
        for name, step in EXAMPLES.items():
            race = replace(self.step_race(name, "a step", step.target), memory_target=1)
            if self.wants(race):
                yield race, [self.our_step(name), *self.their_steps(name, STEPPERS)]

    def families(self) -> Entries:
        """One training step of each network of bench/models"""
        for name, step in FAMILIES.items():
            if self.wants(race := self.step_race(name, "a step", step.target)):
                yield race, [self.our_step(name), *self.their_steps(name, STEPPERS)]

    def peak(self) -> Entries:
        """The wide MLP's step, against multiply-adds alone"""
        if self.wants(race := self.step_race("wide_mlp", "share of the peak", 0.85)):
            ideal = Contender("peak", self.on_all_cores(), lambda e: race.flops / total_speed(e))
            yield race, [self.our_step("wide_mlp"), ideal]

    def on_all_cores(self) -> list[str | Path]:
        """Measures the peak with all cores busy, since they share power and maybe multipliers."""
        program = self.native("peak", "-march=native", "-ffp-contract=fast")
        return ["sh", "-c", '"$0" & ' * len(os.sched_getaffinity(0)) + "wait", program]

    def long(self) -> Entries:
        """The memory of the transformer's step over 32,768 positions"""
        race = Race("transformer, 32,768 positions", 0, None, most_megabytes=4000)
        if self.wants(race):
            source = model_source("transformer").replace("context = 2048", "context = 32768")
            program, batch = self.program(source, *NATIVE), self.batch(source, 1)
            yield race, [Contender("tfcc", [program, "--data", batch, "--restart"])]

    def augmented(self) -> Entries:
        """ResNet-20's step on shifted and mirrored images, against the plain one"""
        if self.wants(race := self.step_race("resnet20", "augmented", round(1 / 1.05, 3))):
            without = replace(self.our_step("resnet20"), name="without")
            yield race, [self.timed_steps(model_source("resnet20")), without]

    def autocast(self) -> Entries:
        """Steps in bf16, against PyTorch's autocast"""
        if not HAS_BF16:
            print("Left out, since the processor has no bf16", file=sys.stderr)
            return
        for name in STEPS:
            if self.wants(race := self.step_race(name, "bf16 beside autocast", 1.4)):
                peers = self.their_steps(name, ["torch-bf16", "torch-compile-bf16"])
                yield race, [self.our_step(name, "bf16"), *peers]

    def against_f32(self, name: str, precision: str, target: float | None) -> Entries:
        if self.wants(race := self.step_race(name, f"{precision} beside f32", target)):
            yield race, [self.our_step(name, precision), replace(self.our_step(name), name="f32")]

    def bf16(self) -> Entries:
        """Steps in bf16, against tfcc's own f32"""
        for name, step in STEPS.items():
            target = 1.5 if HAS_BF16 and step.is_product_bound else None
            yield from self.against_f32(name, "bf16", target)

    def f64(self) -> Entries:
        """Steps in f64, against tfcc's own f32"""
        for name in STEPS:
            yield from self.against_f32(name, "f64", 0.4)

    def predict(self) -> Entries:
        """One prediction of 1 row and of 256, with zeros and without, against ONNX Runtime"""
        for name, rows, kind in product(NETWORKS, (1, 256), ZERO_SHARES):
            race = Race(f"{name}, predict {rows}, {kind}", rows * NETWORKS[name].flops(False), 1)
            if self.wants(race):
                source = model_source(name).partition("\ntrain {")[0]
                batch = self.batch(source, rows, ZERO_SHARES[kind])
                ours = self.timed_steps(source, f"--batch-size={rows}", f"--data={batch}")
                yield race, [ours, *self.peers(["onnxruntime"], "predict", name, batch)]

    def dense(self) -> Entries:
        """Matrix products, rows x inputs x outputs, against OpenBLAS"""
        for rows, inputs, outputs in DENSE_SWEEP:
            race = Race(f"{rows} x {inputs} x {outputs}", 2 * rows * inputs * outputs, 0.8)
            if self.wants(race):
                source = DENSE_SOURCE.format(inputs, outputs)
                ours = self.timed_steps(source, "--batch-size", str(rows))
                sgemm = self.native("sgemm", *openblas_flags())
                sizes = map(str, (rows, inputs, outputs))
                yield race, [ours, Contender("openblas", [sgemm, *sizes], last_seconds)]

    def conv(self) -> Entries:
        """Convolutions, forward and backward, against PyTorch"""
        for shape in CONV_SWEEP:
            name = "{0} x {1}x{1}x{2} to {3}, kernel {4}/{5}".format(*shape)
            race = Race(name, 3 * shape.flops(), 0.8)
            if self.wants(race):
                ours = self.timed_steps(CONV_SOURCE.format(**shape._asdict()))
                yield race, [ours, *self.peers(["torch"], "conv_both_ways", *shape)]

    def imported_source(self, name: str) -> str:
        """Also checks that the imported model predicts what ONNX Runtime does."""
        stem, script = DOWNLOADS / name, [sys.executable, str(BENCH / "pretrained.py"), name]
        if not stem.with_suffix(".npy").exists():
            subprocess.run([*script, DOWNLOADS], check=True, stdout=subprocess.DEVNULL)
        command = [str(self.tfcc), "import", f"{stem}.onnx", "-o", f"{stem}.model"]
        subprocess.run([*command, *PRETRAINED[name][1]], check=True, stdout=subprocess.DEVNULL)
        source = stem.with_suffix(".model").read_text()
        if self.invites("tfcc"):
            program, outputs = self.program(source, *NATIVE), self.folder / "outputs.npy"
            flags = [f"--weights={stem}.safetensors", f"--data={stem}.npz", f"--to={outputs}"]
            subprocess.run([program, "predict", *flags], check=True)
            subprocess.run([*script, DOWNLOADS, outputs], check=True)
        return source

    def imported(self) -> Entries:
        """Pretrained ONNX models on 1 row and on 32, against ONNX Runtime"""
        for name, (flops, _) in PRETRAINED.items():
            stem, source = DOWNLOADS / name, ""
            for rows in 1, 32:
                race = Race(f"{name}, predict {rows}", rows * flops, 1)
                if self.wants(race):
                    source = source or self.imported_source(name)
                    flags = [f"--weights={stem}.safetensors", f"--data={stem}.npz"]
                    ours = self.timed_steps(source, f"--batch-size={rows}", *flags)
                    yield race, [ours, *self.peers(["onnxruntime"], "pretrained", stem, rows)]

    def library(self) -> Entries:
        """A call of the library on one row, which should take under 10 us"""
        race = Race("mnist, a call", NETWORKS["mnist"].flops(False), None)
        if self.wants(race) and self.invites("tfcc"):
            folder = self.program(model_source("mnist"), "--library").parent
            call = self.native("call", f"-I{folder}", f"{folder}/libmnist.a", "-pthread")
            ours = Contender("tfcc", [call], last_seconds)
            row = self.batch(model_source("mnist"), 1)
            yield race, [ours, *self.peers(["onnxruntime"], "predict", "mnist", row)]

    def sharing(self) -> Entries:
        """Too many threads, and two programs on the same cores, against the usual way"""
        threads = 4 * len(os.sched_getaffinity(0))
        for name, network in NETWORKS.items():
            flops = 3 * ROWS[network.data] * network.flops(True)
            crowded = Race(f"{name}, {threads} threads", flops, 0.7)
            shared = Race(f"{name}, two at once", 2 * flops, 0.7)
            if not (self.wants(crowded) or self.wants(shared)):
                continue
            job = self.three_epochs(name)
            if self.wants(crowded):
                ours = Contender("tfcc", [*job, "--threads", str(threads)])
                yield crowded, [ours, Contender("default", job)]
            if self.wants(shared):
                at_once = '"$@" --out one & "$@" --out two && wait $!'
                in_turn = '"$@" --out one && "$@" --out two'
                ours = Contender("tfcc", ["sh", "-c", at_once, "sh", *job])
                yield shared, [ours, Contender("in-turn", ["sh", "-c", in_turn, "sh", *job])]

    def scaling(self) -> Entries:
        """Steps on 1, 2, 4 and so on up to all cores, against PyTorch"""
        for name in filter(lambda name: re.search(self.pattern, name), SCALED):
            source = plain_source(name)
            source = source.replace('"same"', '"half"') if "strides" in source else source
            yield from scaling_races(name, self.program(source, *NATIVE), self.folder)

    def ranks(self) -> Entries:
        """An epoch on two MPI ranks of one thread, against one"""
        race = Race("cifar10, two ranks", ROWS["cifar10"] * NETWORKS["cifar10"].flops(True), 1.7)
        if not shutil.which("mpirun"):
            print("Left out, since there is no mpirun", file=sys.stderr)
        elif self.wants(race):
            job = [*self.three_epochs("cifar10", "--mpi"), "--threads", "1"]
            two, one = (
                Contender(name, ["mpirun", "-n", count, *job], best_epoch, OPEN_MPI_AS_ANYONE)
                for name, count in (("tfcc", "2"), ("one-rank", "1"))
            )
            yield race, [two, one]


def model_source(name: str) -> str:
    return ((BENCH if name in FAMILIES else ROOT) / f"models/{name}.model").read_text()


def plain_source(name: str) -> str:
    return model_source(name).replace("augment = true", "augment = false")


def openblas_flags() -> list[str]:
    conda = ROOT / ".deps/conda"
    return [f"-I{conda}/include", f"-L{conda}/lib", f"-Wl,-rpath,{conda}/lib", "-lopenblas"]
