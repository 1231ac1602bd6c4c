"""Runs contenders in turns, each in a process of its own, and keeps the best time of each."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from workloads import TURN_SECONDS

Events = list[dict[str, Any]]
FAR_BEHIND = 1.5  # times the fastest peer's time
LONG_TURN_SECONDS = 10


@dataclass
class Figures:
    seconds: float
    megabytes: float


@dataclass
class Contender:
    """A command that runs once in each turn."""

    name: str
    command: list[str | Path]
    # From the JSON lines that it prints. Without this, the whole process is timed.
    seconds: Callable[[Events], float] | None = None
    environment: dict[str, str] = field(default_factory=dict)

    def start(self, folder: Path) -> None:
        self.folder = folder

    def wait_until_ready(self) -> None:
        pass

    def finish(self) -> None:
        pass

    def turn(self, *flags: str) -> Figures:
        """A child's peak memory starts from its parent's, so this process imports nothing large."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            command, environment = [*self.command, *flags], os.environ | self.environment
            start = time.perf_counter()
            child = subprocess.Popen(
                command, stdout=out, stderr=err, cwd=self.folder, env=environment
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            err.seek(0)
            if child.returncode:
                raise ChildProcessError(err.read())
            if self.seconds:
                seconds = self.seconds([json.loads(line) for line in out if line.startswith("{")])
        return Figures(seconds, usage.ru_maxrss / 1024)


class Steps(Contender):
    """A program's `bench`, for as many steps as fill a turn of a peer."""

    def wait_until_ready(self) -> None:
        self.runs = min(1 + int(TURN_SECONDS / super().turn("--runs=1").seconds), 20_000)

    def turn(self, *flags: str) -> Figures:
        return super().turn(f"--runs={self.runs}", *flags)


@dataclass
class Peer:
    """A task for `python -m peers`, which keeps it warm through all turns."""

    name: str
    task: list[str]
    environment: dict[str, str]
    servers: ClassVar[dict[str, subprocess.Popen[str]]] = {}  # each ends with its input

    def start(self, folder: Path) -> None:
        self.log = folder / f"{self.name}.log"
        self.log.write_text("")
        if self.name not in self.servers:
            with self.log.open("a") as log:
                self.servers[self.name] = subprocess.Popen(
                    [sys.executable, "-m", "peers", self.name],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    cwd=folder,
                    env=os.environ | self.environment,
                )
        self.send(self.task)

    def send(self, message: object) -> None:
        print(json.dumps(message), file=self.servers[self.name].stdin, flush=True)

    def answer(self) -> dict[str, float]:
        for line in self.servers[self.name].stdout or []:
            if line.startswith("{"):
                if (figures := dict(json.loads(line))).get("status"):
                    break
                return figures
        else:
            del self.servers[self.name]
        raise ChildProcessError(self.log.read_text())

    def wait_until_ready(self) -> None:
        self.answer()

    def turn(self) -> Figures:
        self.send("turn")
        return Figures(**self.answer())

    def finish(self) -> None:
        self.send("end")
        self.answer()


@dataclass
class Race:
    name: str
    flops: float  # counted as direct, dense products, so a cleverer algorithm can pass the peak
    target: float | None  # for the fastest peer's time over tfcc's
    memory_target: float | None = None  # the same for peak memory
    most_megabytes: float | None = None  # of tfcc
    cores: int = 0  # if it does not take all
    figures: dict[str, Figures] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)

    def is_contested(self) -> bool:
        return "tfcc" in self.figures and len(self.figures) > 1

    def rival(self) -> str:
        peers = [name for name in self.figures if name != "tfcc"]
        return min(peers, key=lambda name: self.figures[name].seconds)

    def ratio(self) -> float:
        return self.figures[self.rival()].seconds / self.figures["tfcc"].seconds

    def memory_ratio(self) -> float:
        return self.figures[self.rival()].megabytes / self.figures["tfcc"].megabytes

    def deserves_turn(self, name: str) -> bool:
        """One turn is enough if it is long, or if it leaves a peer far behind another."""
        if name in self.failed or name not in self.figures:
            return name not in self.failed
        seconds = self.figures[name].seconds
        is_close = name == "tfcc" or seconds < FAR_BEHIND * self.figures[self.rival()].seconds
        return is_close and seconds < LONG_TURN_SECONDS

    @contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except ChildProcessError as failure:
            print(f"{self.name}: {name} failed:\n{str(failure)[-1500:]}", file=sys.stderr)
            self.failed.append(name)


Entries = Iterator[tuple[Race, list[Contender | Peer]]]


def run(race: Race, contenders: list[Contender | Peer], rounds: int, folder: Path) -> Race:
    """All get ready at the same time, and then only one runs at a time."""
    for contender in contenders:
        contender.start(folder)
    for contender in reversed(contenders):  # tfcc comes first, and needs the cores to itself
        with race.noting_failure(contender.name):
            contender.wait_until_ready()
    for contender in rounds * contenders:
        if race.deserves_turn(contender.name):
            with race.noting_failure(contender.name):
                figures = contender.turn()
                best = race.figures.setdefault(contender.name, figures)
                best.seconds = min(best.seconds, figures.seconds)
    for contender in contenders:
        if contender.name not in race.failed:
            contender.finish()
    return race
