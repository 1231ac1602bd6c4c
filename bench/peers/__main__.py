"""python -m peers PEER: imports a framework once, and does each task in a copy of the process.

It answers each line of its input with one of JSON. A list `[TASK, ARGUMENT...]` sets a task up,
"turn" asks for its fastest time and peak memory, and "end" ends it. A task that has ended or
failed answers with its exit status.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from importlib import import_module

from workloads import TURN_SECONDS

from peers import Calls


def fastest(call: Callable[[], object]) -> float:
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def answer(**figures: float) -> None:
    """Waits first until no thread spins, since that would slow the next contender."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            break
    print(json.dumps(figures), flush=True)


def take_turns(calls: Calls) -> None:
    for call in calls:
        call()
    answer()
    while sys.stdin.readline() == '"turn"\n':
        seconds = min(fastest(call) for call in calls)
        answer(seconds=seconds, megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


framework, *options = sys.argv[1].split("-")
module = import_module(f"peers.with_{framework}")
for line in sys.stdin:
    if os.fork() == 0:
        task, *arguments = json.loads(line)
        take_turns(getattr(module, task)(options, *arguments))
        os._exit(0)
    answer(status=os.waitstatus_to_exitcode(os.wait()[1]))
