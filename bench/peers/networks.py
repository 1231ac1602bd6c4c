"""The larger networks, each written once for all frameworks as a function from a batch to its loss.

`nn` is a framework's layers. Each layer takes the next weights of the file that tfcc wrote, so the
sizes are those of the model file, and the layers must be called in the same order as there.
"""

from collections.abc import Callable
from math import pi
from typing import Any

Layers = Any
Tensor = Any
HEADS = 4


def u_shape(nn: Layers, x: Tensor, levels: int, layer: Callable[[Tensor], Tensor]) -> Tensor:
    skips = []
    for _ in range(levels):
        skips.append(layer(layer(x)))
        x = nn.max_pool(skips[-1])
    x = layer(layer(x))
    for skip in reversed(skips):
        x = layer(layer(nn.concatenate([skip, nn.conv_transpose(x)])))
    return nn.conv(x)


def unet(nn: Layers, field: Tensor, target: Tensor) -> Tensor:
    return nn.mse(u_shape(nn, field, 3, lambda x: nn.relu(nn.conv(x))), target)


def unet3d(nn: Layers, volume: Tensor, target: Tensor) -> Tensor:
    logits = u_shape(nn, volume, 2, lambda x: nn.relu(nn.group_norm(nn.conv(x), 4)))
    return nn.cross_entropy(logits, target)


def conv_norm(nn: Layers, x: Tensor, strides: int = 1) -> Tensor:
    return nn.batch_norm(nn.conv(x, strides))


def resnet20(nn: Layers, image: Tensor, target: Tensor) -> Tensor:
    x = nn.relu(conv_norm(nn, nn.floats(image) / 255))
    for strides in 1, 1, 1, 2, 1, 1, 2, 1, 1:
        y = conv_norm(nn, nn.relu(conv_norm(nn, x, strides)))
        x = nn.relu(y + (x if strides == 1 else conv_norm(nn, x, strides)))
    return nn.cross_entropy(nn.dense(nn.global_average(x)), target)


def mobilenet(nn: Layers, image: Tensor, target: Tensor) -> Tensor:
    x = nn.relu6(conv_norm(nn, image, 2))
    for strides in 1, 2, 1, 2, 1, 2, 1:
        y = nn.relu6(conv_norm(nn, x))
        y = conv_norm(nn, nn.relu6(nn.batch_norm(nn.depthwise(y, strides))))
        x = x + y if strides == 1 else y
    return nn.cross_entropy(nn.dense(nn.global_average(nn.relu6(conv_norm(nn, x)))), target)


def forecaster(nn: Layers, history: Tensor, target: Tensor) -> Tensor:
    def standardized(x: Tensor) -> Tensor:
        statistics = nn.next()
        return (x - statistics["mean"]) / statistics["variance"] ** 0.5

    return nn.mse(nn.dense(nn.lstm(standardized(history))), standardized(target))


def gpt(nn: Layers, text: Tensor, depth: int = 4) -> Tensor:
    x = nn.next()["positions"] + nn.take(nn.next()["embeddings"], text[:, :-1])
    for _ in range(depth):
        x = x + nn.dense(nn.causal_attention(nn.dense(nn.layer_norm(x)), HEADS))
        x = x + nn.dense(nn.gelu(nn.dense(nn.layer_norm(x))))
    return nn.cross_entropy(nn.dense(nn.layer_norm(x)), text[:, 1:])


def transformer(nn: Layers, text: Tensor) -> Tensor:
    return gpt(nn, text, depth=2)


def graph(nn: Layers, *batch_of_one: Tensor) -> Tensor:
    def mlp(parts: list[Tensor]) -> Tensor:
        return nn.dense(nn.relu(nn.dense(nn.concatenate(parts))))

    features, senders, receivers, target = [column[0] for column in batch_of_one]
    x = nn.dense(features)
    for _ in range(3):
        messages = mlp([nn.take(x, senders), nn.take(x, receivers)])
        x = x + nn.layer_norm(mlp([x, nn.segment_sum(messages, receivers, x.shape[0])]))
    return nn.mse(nn.dense(x), target)


def recommender(nn: Layers, user: Tensor, item: Tensor, history: Tensor, target: Tensor) -> Tensor:
    who = nn.take(nn.next()["embeddings"], user)
    # In one look-up, since each has a gradient as large as the table.
    items = nn.take(nn.next()["embeddings"], nn.concatenate([item[:, None], history]))
    what, taste = items[:, 0], nn.mean(items[:, 1:], 1)
    x = nn.concatenate([who, what, taste, who * what])
    return nn.binary_cross_entropy(nn.dense(nn.relu(nn.dense(nn.relu(nn.dense(x))))), target)


def wide_mlp(nn: Layers, x: Tensor, target: Tensor) -> Tensor:
    for _ in range(3):
        x = nn.relu(nn.dense(x))
    return nn.cross_entropy(nn.dense(x), target)


def pinn(nn: Layers, point: Tensor) -> Tensor:
    weights = [nn.next() for _ in range(5)]

    def solution(x: Tensor, t: Tensor) -> Tensor:
        again, hidden = type(nn)(weights), nn.concatenate([x, t])
        for _ in range(4):
            hidden = nn.tanh(again.dense(hidden))
        return t * (1 - x * x) * again.dense(hidden) - nn.sin(pi * x)

    u, u_t, u_x, u_xx = nn.derivatives(solution, point[:, :1], point[:, 1:])
    return nn.mean((u_t + u * u_x - 0.01 / pi * u_xx) ** 2, (0, 1))
