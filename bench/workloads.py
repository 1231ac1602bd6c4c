"""The networks, described once for all peers, their targets, and the shapes of the two sweeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

TURN_SECONDS = 0.4  # for which a contender repeats its work in each round
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Dense:
    units: int
    relu: bool = True


@dataclass(frozen=True)
class Conv:
    """3 x 3, followed by ReLU."""

    filters: int
    same: bool


@dataclass(frozen=True)
class Pool:
    """The maximum of 2 x 2."""


@dataclass(frozen=True)
class Dropout:
    rate: float


Layer = Dense | Conv | Pool | Dropout


@dataclass(frozen=True)
class Network:
    data: str
    shape: Shape
    scale: float
    layers: tuple[Layer, ...]
    optimizer: str
    batch: int

    def walk(self) -> Iterator[tuple[Layer, Shape, Shape]]:
        """Each layer with the shapes, channels last, that it takes and gives."""
        before = self.shape
        for layer in self.layers:
            after = before
            if isinstance(layer, Dense):
                after = (layer.units,)
            elif isinstance(layer, Conv):
                side = before[0] - (0 if layer.same else 2)
                after = (side, side, layer.filters)
            elif isinstance(layer, Pool):
                after = (before[0] // 2, before[1] // 2, before[2])
            yield layer, before, after
            before = after

    def flops(self, training: bool) -> int:
        """Of one example, counted as direct, dense products. The input needs no gradient."""
        products = [
            2 * prod(after) * (prod(before) if isinstance(layer, Dense) else 9 * before[2])
            for layer, before, after in self.walk()
            if isinstance(layer, Dense | Conv)
        ]
        return 3 * sum(products) - products[0] if training else sum(products)


def mnist(hidden: int) -> Network:
    layers = (Dense(hidden), Dropout(0.2), Dense(10, relu=False))
    return Network("mnist", (784,), 1 / 255, layers, "adam", 32)


def block(filters: int) -> tuple[Layer, ...]:
    return Conv(filters, same=True), Conv(filters, same=False), Pool(), Dropout(0.25)


CIFAR_LAYERS = (*block(32), *block(64), Dense(512), Dropout(0.5), Dense(10, relu=False))
NETWORKS = {
    "mnist": mnist(128),
    "mnist512": mnist(512),
    "cifar10": Network("cifar10", (32, 32, 3), 1, CIFAR_LAYERS, "sgd", 256),
}
ROWS = {"mnist": 60_000, "cifar10": 2_560}
LEARNING_RATE = 0.001


class Optimizer(NamedTuple):
    """SGD if it has a momentum, and otherwise Adam."""

    rate: float = LEARNING_RATE
    momentum: float = 0
    decay: float = 0
    clipnorm: float = 0


class Step(NamedTuple):
    """A training step of a model file, which peers/networks.py repeats for the frameworks."""

    rows: int
    target: float | None  # for the fastest peer's time over tfcc's, in f32
    optimizer: Optimizer = Optimizer()
    is_product_bound: bool = False
    evaluations: int = 1  # of the network in its loss, with each derivative as one


EXAMPLES = {  # of models/
    "unet": Step(16, 3),
    "resnet20": Step(128, 3, Optimizer(0.1, momentum=0.9, decay=0.005)),
    "forecaster": Step(64, 2.2, Optimizer(clipnorm=1)),
    "gpt": Step(16, 2.2, Optimizer(decay=0.1), is_product_bound=True),
}
FAMILIES = {  # of bench/models/
    "unet3d": Step(1, 2.5, is_product_bound=True),
    "mobilenet": Step(32, 2.5, Optimizer(0.01, momentum=0.9)),
    "graph": Step(1, 2.5),
    "recommender": Step(1024, 1.5),
    "wide_mlp": Step(512, None, is_product_bound=True),  # its target is a share of the peak
    "transformer": Step(1, 2.5, Optimizer(decay=0.1), is_product_bound=True),
    "pinn": Step(4096, 2.5, evaluations=4),
}
STEPS = EXAMPLES | FAMILIES


class ConvShape(NamedTuple):
    batch: int
    side: int
    channels: int
    filters: int
    kernel: int
    stride: int

    def flops(self) -> int:
        """Of the forward pass, unpadded."""
        cells = ((self.side - self.kernel) // self.stride + 1) ** 2
        return 2 * self.batch * cells * self.filters * self.kernel**2 * self.channels


CONV_MODEL = ConvShape(100, 100, 3, 32, 7, 1)

# fmt: off
DENSE_SWEEP = [  # rows, inputs, outputs
    (32, 32, 32), (64, 64, 64), (128, 128, 128), (256, 256, 256), (512, 512, 512),
    (1024, 1024, 1024), (2048, 2048, 2048), (32, 784, 128), (32, 2048, 2048), (32, 512, 64),
    (64, 1024, 256), (64, 96, 1536), (128, 768, 2048), (128, 2048, 32), (256, 2048, 512),
    (256, 32, 1024), (512, 64, 64), (512, 1536, 384), (1024, 128, 512), (1024, 2048, 48),
    (2048, 32, 32), (2048, 256, 256), (2048, 48, 2048), (37, 61, 43), (97, 389, 211),
    (100, 300, 100), (251, 1021, 67), (333, 77, 1111), (1000, 1000, 1000), (1531, 509, 127),
]
CONV_SWEEP = [ConvShape(*shape) for shape in [
    (32, 32, 3, 32, 3, 1), (32, 32, 16, 16, 3, 1), (32, 32, 32, 32, 3, 1),
    (32, 16, 64, 64, 3, 1), (32, 9, 128, 128, 3, 1), (8, 58, 64, 64, 3, 1),
    (8, 16, 256, 256, 3, 1), (32, 33, 16, 32, 3, 2), (16, 29, 64, 128, 3, 2),
    (32, 24, 17, 29, 3, 1), (16, 21, 37, 53, 3, 1), (32, 31, 5, 11, 3, 2),
    (64, 28, 1, 32, 3, 1), (16, 28, 64, 256, 1, 1), (16, 14, 256, 64, 1, 1),
    (16, 28, 128, 128, 1, 2), (32, 19, 23, 47, 1, 1), (32, 32, 24, 40, 2, 2),
    (32, 17, 31, 33, 2, 1), (32, 34, 32, 64, 4, 2), (8, 64, 3, 96, 4, 4),
    (64, 28, 1, 6, 5, 1), (64, 14, 6, 16, 5, 1), (16, 28, 32, 64, 5, 1),
    (16, 35, 19, 21, 5, 2), (16, 40, 13, 24, 6, 3), (4, 229, 3, 64, 7, 2),
    (16, 48, 3, 32, 7, 1), (8, 26, 16, 32, 7, 1), (8, 45, 7, 9, 7, 3),
]]
# fmt: on

SENTENCE_LENGTH = 128
# The operations for one row, and the flags of `tfcc import`.
PRETRAINED = {
    "resnet18": (3.63e9, []),
    "minilm": (2.87e9, ["-D", f"sequence_length={SENTENCE_LENGTH}"]),
}
