"""gpu.py FOLDER [cpu]: times a step of the programs in FOLDER and of PyTorch in turns, on a GPU.
`cpu` tries the script itself where there is none."""

import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Lock
from pathlib import Path

import torch
from peers import with_torch
from programs import output_of, write_reference
from workloads import CONV_MODEL, EXAMPLES, LEARNING_RATE, NETWORKS

ROUNDS = 2
FOLDER, IS_GPU = Path(sys.argv[1]).resolve(), sys.argv[2:] != ["cpu"]
DEVICE = torch.device("cuda" if IS_GPU else "cpu")
Step = Callable[[], object]


def training_step(name: str, is_compiled: bool) -> Step:
    network = NETWORKS[name]
    model = with_torch.build(network)
    x = with_torch.channels_last(torch.rand(network.batch, *network.shape))
    y = torch.randint(10, (network.batch,))
    if network.optimizer == "adam":
        optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=IS_GPU)
    else:
        optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, fused=True)

    def loss_of() -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(x), y)

    forward = torch.compile(loss_of) if is_compiled else loss_of

    def step() -> None:
        optimizer.zero_grad()
        forward().backward()
        optimizer.step()

    return step


def conv_run(is_compiled: bool) -> Step:
    layer = with_torch.convolution(CONV_MODEL, bias=True).requires_grad_(False)
    shape = CONV_MODEL.batch, CONV_MODEL.side, CONV_MODEL.side, CONV_MODEL.channels

    def total() -> torch.Tensor:
        return layer(with_torch.channels_last(torch.randn(shape, device=DEVICE))).sum()

    return torch.compile(total) if is_compiled else total


def prepare(name: str, reference: Path | None, options: list[str]) -> Step:
    """As a CUDA graph, which spares PyTorch its launches. The warm-up needs a stream of its own."""
    if reference:
        (step,) = with_torch.step([*options, DEVICE.type], name, str(reference))
    else:
        with DEVICE:
            is_compiled = "compile" in options
            step = conv_run(is_compiled) if name == "conv" else training_step(name, is_compiled)
    if not IS_GPU:
        return step
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: (step, graph.replay())  # the step keeps its tensors alive


def torch_seconds(step: Step, runs: int) -> float:
    wait = torch.cuda.synchronize if IS_GPU else torch.cpu.synchronize
    step()
    wait()
    start = time.perf_counter()
    for _ in range(runs):
        step()
    wait()
    return (time.perf_counter() - start) / runs


def serve(name: str, precision: str, folder: Path, gpu: Lock, main: Connection) -> None:
    """One process for each race, so that all compile at once. cuDNN tunes with the GPU to itself.
    torch.compile leaves an LSTM to cuDNN, as it is."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    reference = (
        write_reference(FOLDER / name, EXAMPLES[name].rows, folder) if name in EXAMPLES else None
    )
    torch.ones(8, 8, device=DEVICE).matrix_power(2)
    with gpu:
        steps = [prepare(name, reference, [precision])]
    if name != "forecaster":
        steps.append(prepare(name, reference, [precision, "compile"]))
    main.send(None)
    while runs := main.recv():
        main.send([torch_seconds(step, runs) for step in steps])


def tfcc_seconds(name: str, precision: str, runs: int) -> float:
    flags = f"--device={'gpu' if IS_GPU else 'cpu'}", f"--runs={runs}", f"--precision={precision}"
    events = map(json.loads, output_of(FOLDER / name, "bench", "--json", *flags).splitlines())
    return float(next(event["seconds"] for event in events if event["event"] == "bench")) / runs


def race(name: str, precision: str, peer: Connection) -> None:
    runs = 2 if not IS_GPU else 2048 if name.startswith("mnist") else 64
    rounds = []
    for _ in range(ROUNDS):
        ours = tfcc_seconds(name, precision, runs)
        peer.send(runs)
        rounds.append([ours, *peer.recv()])
    peer.send(0)
    ours, *theirs = (min(column) * 1e6 for column in zip(*rounds, strict=True))
    times = "".join(f"{microseconds:9.1f} us" for microseconds in (ours, *theirs))
    print(f"{name:12}{precision:6}{times:36}{min(theirs) / ours:8.2f}", flush=True)


def main() -> None:
    processes = multiprocessing.get_context("spawn")
    gpu, peers = processes.Lock(), {}
    names = [name for name in (*EXAMPLES, *NETWORKS, "conv") if (FOLDER / name).exists()]
    with tempfile.TemporaryDirectory() as folder:
        for task in [(name, precision) for name in names for precision in ("f32", "tf32")]:
            peers[task], theirs = processes.Pipe()
            processes.Process(target=serve, args=(*task, Path(folder), gpu, theirs)).start()
            theirs.close()
        ready = [task for task, peer in peers.items() if is_ready(peer)]
    print(f"{torch.cuda.get_device_name() if IS_GPU else 'The CPU'}, PyTorch {torch.__version__}")
    print(f"{'tfcc':>30}{'PyTorch':>12}{'compiled':>12}{'ratio':>8}")
    for task in ready:
        race(*task, peers[task])
    if len(ready) < len(peers):
        sys.exit("error: PyTorch failed")


def is_ready(peer: Connection) -> bool:
    try:
        return peer.recv() is None
    except EOFError:
        return False


if __name__ == "__main__":
    main()
