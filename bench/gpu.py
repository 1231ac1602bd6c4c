"""gpu.py FOLDER [cpu]: times a step of the programs in FOLDER and of PyTorch in turns, on a GPU.
`cpu` tries the script itself where there is none."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from peers.with_torch import build, channels_last, convolution
from workloads import CONV_MODEL, LEARNING_RATE, NETWORKS

ROUNDS = 3
FOLDER, IS_GPU = Path(sys.argv[1]).resolve(), sys.argv[2:] != ["cpu"]
DEVICE = torch.device("cuda" if IS_GPU else "cpu")
Step = Callable[[], object]


def training_step(name: str) -> Step:
    network = NETWORKS[name]
    model = build(network).to(DEVICE)
    x = channels_last(torch.rand(network.batch, *network.shape, device=DEVICE))
    y = torch.randint(10, (network.batch,), device=DEVICE)
    if network.optimizer == "adam":
        optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=IS_GPU)
    else:
        optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step


def conv_run() -> Step:
    layer = convolution(CONV_MODEL, bias=True).to(DEVICE).requires_grad_(False)
    shape = CONV_MODEL.batch, CONV_MODEL.side, CONV_MODEL.side, CONV_MODEL.channels
    return lambda: layer(channels_last(torch.randn(shape, device=DEVICE))).sum()


def captured(step: Step) -> Step:
    """As a CUDA graph, which spares PyTorch its launches. The warm-up needs a stream of its own."""
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def torch_seconds(step: Step, runs: int) -> float:
    step()
    wait = torch.cuda.synchronize if IS_GPU else torch.cpu.synchronize
    wait()
    start = time.perf_counter()
    for _ in range(runs):
        step()
    wait()
    return (time.perf_counter() - start) / runs


def tfcc_seconds(name: str, precision: str, runs: int) -> float:
    flags = ["--json", f"--runs={runs}", f"--precision={precision}"]
    command = [str(FOLDER / name), "bench", f"--device={'gpu' if IS_GPU else 'cpu'}", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{name}: {done.stderr}")
    events = map(json.loads, done.stdout.splitlines())
    return float(next(event["seconds"] for event in events if event["event"] == "bench")) / runs


def race(name: str, precision: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    step = conv_run() if name == "conv" else training_step(name)
    if IS_GPU:
        step = captured(step)
    runs = 512 if IS_GPU else 2
    times = [
        (tfcc_seconds(name, precision, runs), torch_seconds(step, runs)) for _ in range(ROUNDS)
    ]
    ours, theirs = (min(column) * 1e6 for column in zip(*times, strict=True))
    print(f"{name:10}{precision:6}{ours:10.1f} us{theirs:10.1f} us{theirs / ours:8.2f}", flush=True)


torch.backends.cudnn.benchmark = True
print(f"{torch.cuda.get_device_name() if IS_GPU else 'The CPU'}, PyTorch {torch.__version__}")
print(f"{'tfcc':>29}{'PyTorch':>13}{'ratio':>8}")
for workload in [*NETWORKS, "conv"]:
    race(workload, "f32")
    race(workload, "tf32")
