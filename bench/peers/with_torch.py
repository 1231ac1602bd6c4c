"""PyTorch with channels last, fused optimizers and denormals flushed; compiled, or eager."""

import os
from collections.abc import Callable
from math import prod

import torch
import torch._dynamo  # the optimizers need it, and it is slow, so it is imported once for all tasks
from torch import nn
from workloads import (
    CONV_MODEL,
    LEARNING_RATE,
    NETWORKS,
    STEPS,
    Conv,
    ConvShape,
    Dense,
    Dropout,
    Network,
)

from peers import Calls, Options, networks, training_data
from peers.reference import Reference
from peers.torch_layers import Layers, as_column, as_weight

torch.set_flush_denormal(True)
# Keras adds its 1e-7 before it corrects Adam's bias. With this, the first steps are equal.
ADAM_EPSILON = 1e-7 / 0.001**0.5


class Flatten(nn.Module):
    """In the order of memory, which copies nothing."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def channels_last(x: torch.Tensor) -> torch.Tensor:
    return x.permute(0, 3, 1, 2) if x.dim() == 4 else x


def build(network: Network) -> nn.Module:
    model = nn.Sequential()
    for layer, before, _ in network.walk():
        if isinstance(layer, Dense):
            model.extend([Flatten()] * (len(before) > 1))
            model.append(nn.Linear(prod(before), layer.units))
            model.extend([nn.ReLU(inplace=True)] * layer.relu)
        elif isinstance(layer, Conv):
            model.append(nn.Conv2d(before[2], layer.filters, 3, padding=int(layer.same)))
            model.append(nn.ReLU(inplace=True))
        elif isinstance(layer, Dropout):
            model.append(nn.Dropout(layer.rate))
        else:
            model.append(nn.MaxPool2d(2))
    return model.to(memory_format=torch.channels_last)


def epoch(options: Options, name: str, data: str) -> Calls:
    network = NETWORKS[name]
    images, labels = training_data(network, data)
    x, y = torch.from_numpy(images), torch.from_numpy(labels).long()
    model = build(network)
    if network.optimizer == "adam":
        optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, eps=1e-7, fused=True)
    else:
        optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, fused=True)

    def loss_of(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(channels_last(inputs)), targets)

    forward = torch.compile(loss_of) if "compile" in options else loss_of

    def run() -> None:
        for rows in torch.randperm(len(x)).split(network.batch):
            optimizer.zero_grad()
            forward(x.index_select(0, rows), y.index_select(0, rows)).backward()
            optimizer.step()

    return [run]


def step(options: Options, name: str, folder: str) -> Calls:
    reference, (rate, momentum, decay, clipnorm) = Reference(folder), STEPS[name].optimizer
    is_compiled, is_bf16, is_gpu = "compile" in options, "bf16" in options, "cuda" in options
    with torch.device("cuda" if is_gpu else "cpu"):
        weights = [
            {key: as_weight(scope, key, values, is_compiled) for key, values in layer.items()}
            for scope, layer in reference.layers.items()
        ]
        batch = [as_column(column, is_compiled) for column in reference.batch]
    trained = [w for layer in weights for w in layer.values() if w.requires_grad]
    if momentum:
        optimizer = torch.optim.SGD(trained, rate, momentum, weight_decay=decay, fused=True)
    else:
        optimizer = torch.optim.AdamW(
            trained, rate, eps=ADAM_EPSILON, weight_decay=decay, fused=True, capturable=is_gpu
        )
    network = getattr(networks, name)

    def loss_of() -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=is_bf16):
            return network(Layers(weights), *batch)

    forward = torch.compile(loss_of, fullgraph=True) if is_compiled else loss_of

    def run() -> torch.Tensor:
        optimizer.zero_grad()
        loss = forward()
        loss.backward(inputs=trained)
        if clipnorm:
            nn.utils.clip_grad_norm_(trained, clipnorm, foreach=True)
        optimizer.step()
        return loss.detach()

    reference.check(sum(w.numel() for w in trained), run, is_bf16 or "tf32" in options)
    return [run]


def on_cores(options: Options, cpus: str, task: str, *arguments: str) -> Calls:
    os.sched_setaffinity(0, map(int, cpus.split(",")))
    torch.set_num_threads(len(cpus.split(",")))
    return (step if task == "step" else epoch)(options, *arguments)


def convolution(shape: ConvShape, bias: bool) -> nn.Module:
    layer = nn.Conv2d(shape.channels, shape.filters, shape.kernel, shape.stride, bias=bias)
    return layer.to(memory_format=torch.channels_last)


def random_images(shape: ConvShape) -> torch.Tensor:
    return channels_last(torch.randn(shape.batch, shape.side, shape.side, shape.channels))


def conv(options: Options) -> Calls:
    torch.set_grad_enabled(False)
    layer = convolution(CONV_MODEL, bias=True)

    def total() -> torch.Tensor:
        return layer(random_images(CONV_MODEL)).sum()

    return [torch.compile(total) if "compile" in options else total]


def conv_both_ways(_: Options, *sizes: str) -> Calls:
    """Only the three convolutions, in both of PyTorch's layouts. tfcc's step does a little more."""
    shape = ConvShape(*map(int, sizes))

    def call_for(layout: torch.memory_format) -> Callable[[], object]:
        layer = convolution(shape, bias=False).to(memory_format=layout)
        x = random_images(shape).contiguous(memory_format=layout).requires_grad_()

        def run() -> object:
            y = layer(x)
            return torch.autograd.grad(y, (x, layer.weight), y.detach())

        return run

    return [call_for(torch.channels_last), call_for(torch.contiguous_format)]
