"""Writes stages.cases from Keras, and turns.cases and science.cases from PyTorch."""

from pathlib import Path

import keras
import numpy as np
import torch
from harness import BATCH_SIZE, ROWS, digest, first_weight, noise
from keras import layers as nn
from keras import optimizers

EPOCHS = 3


def column(name, shape):
    return (2 * noise(name, (ROWS, *shape)) - 1).astype("float32")


def results(predicted, trained, evaluated, weights):
    lines = [f"predicted output: {digest(predicted.shape[1:], predicted)}"]
    lines += [f"trained loss: {trained:.6g}", f"evaluated loss: {evaluated:.6g}"]
    for name, value in weights.items():
        change = value - first_weight(name, value.shape)
        lines.append(f"change {name}: {digest(value.shape, change)}")
    return "".join(f"# {line}\n" for line in lines)


# ---- Stages, as calls of `compile` and `fit` ----

NETWORK = """model m(x: f32[3]) {
  x |> dense(4, kernel_regularizer = l2(l2 = 0.05), name = "body")
    |> batch_normalization(name = "norm") |> tanh() |> dense(2, name = "head")
}
"""


class HeldNormalization(nn.BatchNormalization):
    is_held = False

    def call(self, inputs, training=None):
        return super().call(inputs, training=training and not self.is_held)


def staged(blocks, *stages):
    """Each stage has its optimizer, its frozen layers, and what else differs from the defaults."""
    layers = [
        nn.Dense(4, kernel_regularizer=keras.regularizers.L2(0.05), name="body"),
        HeldNormalization(name="norm"),
        nn.Activation("tanh"),
        nn.Dense(2, name="head"),
    ]
    model = keras.Sequential([keras.Input((3,)), *layers])
    weights = {"/".join(w.path.split("/")[-2:]): w for w in model.weights}
    for name, variable in weights.items():
        variable.assign(first_weight(name, tuple(variable.shape)))
    x, y = column("x", [3]), column("target", [2])
    predicted = model(x).numpy()
    for optimizer, frozen, keys in stages:
        for layer in layers:
            layer.trainable = layer.name not in frozen
        layers[1].is_held = keys.get("is_held", False)
        model.compile(optimizer, keys.get("loss", "mse"), run_eagerly=True)
        size = keys.get("batch_size", BATCH_SIZE)
        history = model.fit(x, y, size, keys.get("epochs", EPOCHS), 0, shuffle=False)
    evaluated = model.evaluate(x, y, size, verbose=0)
    values = {name: variable.numpy() for name, variable in weights.items()}
    return NETWORK + blocks + results(predicted, history.history["loss"][-1], evaluated, values)


def stages():
    first = "train first { loss = mse, epochs = 3, batch_size = 4, optimizer = "
    yield staged(
        first + 'adam(learning_rate = 0.05, only = "head") }\n',
        (optimizers.Adam(0.05), ["body", "norm"], {}),
    )
    yield staged(
        first + 'adam(learning_rate = 0.05, only = "head") }\n'
        'train all { optimizer = adam(learning_rate = 0.01), frozen_statistics = "*" }\n',
        (optimizers.Adam(0.05), ["body", "norm"], {}),
        (optimizers.Adam(0.01), [], {"is_held": True}),
    )
    yield staged(
        first + "sgd(learning_rate = 0.1, use_ema = true, ema_momentum = 0.8) }\n"
        "train again { batch_size = 7, epochs = 2 }\n"
        'train last { loss = mae, optimizer = rmsprop(except = ["body", "h*"],\n'
        "  learning_rate = cosine_decay(step, 0.1, 4)) }\n",
        (optimizers.SGD(0.1, use_ema=True, ema_momentum=0.8), [], {}),
        (optimizers.SGD(0.1, use_ema=True, ema_momentum=0.8), [], {"batch_size": 7, "epochs": 2}),
        (
            optimizers.RMSprop(optimizers.schedules.CosineDecay(0.1, 4)),
            ["body", "head"],
            {"batch_size": 7, "epochs": 2, "loss": "mae"},
        ),
    )


# ---- Loops written in PyTorch ----


def looped(source, shapes, inputs, terms, turns):
    """`terms(w, **inputs)` gives the output and the terms by name. A turn is how often it steps,
    the terms that it minimizes, and its optimizers, each made from the weights by name."""
    w = {name: torch.tensor(first_weight(name, shape), requires_grad=True)
         for name, shape in shapes.items()}  # fmt: skip
    data = {name: torch.tensor(column(name, shape)).double() for name, shape in inputs.items()}
    turns = [(times, names, [make(w) for make in makers]) for times, names, makers in turns]

    def total(rows, names=None):
        found = terms(w, **{name: values[rows] for name, values in data.items()})[1]
        return sum(term.mean() for name, term in found.items() if not names or name in names)

    predicted = terms(w, **data)[0].detach().numpy()
    for _ in range(EPOCHS):
        trained = 0
        for first in range(0, ROWS, BATCH_SIZE):
            rows = list(range(first, min(first + BATCH_SIZE, ROWS)))
            trained += total(rows).item() * len(rows) / ROWS
            for times, names, group in turns:
                for _ in range(times):
                    for weight in w.values():
                        weight.grad = None
                    total(rows, names).backward()
                    for optimizer in group:
                        optimizer.step()
    values = {name: weight.detach().numpy() for name, weight in w.items()}
    return source + results(predicted, trained, total(slice(None)).item(), values)


def among(w, prefix):
    return [weight for name, weight in w.items() if name.startswith(prefix)]


def sgd(prefix="", rate=0.1, momentum=0):
    return lambda w: torch.optim.SGD(among(w, prefix), rate, momentum)


def adam(prefix):
    return lambda w: torch.optim.Adam(among(w, prefix), 0.05, eps=1e-12)


def dense(w, name, x):
    return x @ w[f"{name}/kernel"] + w[f"{name}/bias"]


def dense_shapes(**layers):
    kernels = {f"{name}/kernel": shape for name, shape in layers.items()}
    return kernels | {f"{name}/bias": shape[1:] for name, shape in layers.items()}


GAN = """def judge(x) { dense(tanh(dense(x, 3)), 1) }
model m(z: f32[2], real: f32[2]) {
  fake = dense(tanh(z), 2, name = "maker")
  add_loss(softplus(judge(fake, name = "judge")), name = "d")
  add_loss(softplus(-judge(real, name = "judge")), name = "d")
  add_loss(softplus(-judge(fake, name = "judge")), name = "g")
  add_loss(0.1 * square(fake), name = "size")
  fake
}
"""


def gan(w, z, real):
    def judge(x):
        return dense(w, "judge/dense_1", dense(w, "judge/dense", x).tanh())

    fake, softplus = dense(w, "maker", z.tanh()), torch.nn.functional.softplus
    return fake, {
        "d": softplus(judge(fake)) + softplus(-judge(real)),
        "g": softplus(-judge(fake)),
        "size": 0.1 * fake.square().sum(1),
    }


def block(loss, optimizer):
    return f"train {{ loss = {loss}, epochs = 3, batch_size = 4, optimizer = {optimizer} }}\n"


def turns():
    shapes = dense_shapes(**{"maker": (2, 2), "judge/dense": (2, 3), "judge/dense_1": (3, 1)})
    exact = "learning_rate = 0.05, epsilon = 1e-12"
    maker = 'only = "maker", minimize = ["g", "size"]'
    for text, plan in [
        (
            f'[adam({exact}, only = "judge", minimize = "d"), adam({exact}, {maker})]',
            [(1, ["d"], [adam("judge")]), (1, ["g", "size"], [adam("maker")])],
        ),
        (
            f'[adam({exact}, only = "judge", minimize = "d", times = 3),\n'
            f"  sgd(learning_rate = 0.1, momentum = 0.5, {maker}, times = 2)]",
            [(3, ["d"], [adam("judge")]), (2, ["g", "size"], [sgd("maker", momentum=0.5)])],
        ),
        (
            f'[adam({exact}, only = "judge"), sgd(learning_rate = 0.1, except = "judge")]',
            [(1, None, [adam("judge"), sgd("maker")])],
        ),
        (
            '[sgd(learning_rate = 0.1, minimize = "size", only = "maker"),\n'
            f'  adam({exact}, minimize = ["d", "g"])]',
            [(1, ["size"], [sgd("maker")]), (1, ["d", "g"], [adam("")])],
        ),
    ]:
        yield looped(GAN + block("none", text), shapes, {"z": [2], "real": [2]}, gan, plan)

    def recurrent(w, x, target):
        h = torch.zeros(len(x), 2, dtype=x.dtype)
        for step in x.unbind(1):
            h = (dense(w, "simple_rnn", step) + h @ w["simple_rnn/recurrent_kernel"]).tanh()
        return h, {"loss": (h - target).square(), "size": h.square().sum(1)}

    yield looped(
        "model m(x: f32[4, 3]) {\n  h = simple_rnn(x, 2)\n"
        '  add_loss(h * h, name = "size")\n  h\n}\n'
        + block("mse", f'[adam({exact}, minimize = "loss", times = 3), sgd(minimize = "size")]'),
        dense_shapes(simple_rnn=(3, 2)) | {"simple_rnn/recurrent_kernel": (2, 2)},
        {"x": [4, 3], "target": [2]},
        recurrent,
        [(3, ["loss"], [adam("")]), (1, ["size"], [sgd(rate=0.01)])],
    )


def layer(body, shape, out, shapes, function, defs=""):
    def terms(w, x, target):
        y = function(w, x * w["gain"])
        return y, {"loss": (y - target).square()}

    source = f"{defs}model m(x: f32{shape}) {{\n  param gain = ones(shape(x))\n  x = x * gain\n"
    source += f"  {body}\n}}\n" + block("mse", "sgd(learning_rate = 0.1)")
    shapes = {"gain": tuple(shape)} | shapes
    return looped(source, shapes, {"x": shape, "target": out}, terms, [(1, None, [sgd()])])


def spectral(grid, modes):
    rank = len(grid)
    kept = [[*range(m), *range(-m, 0)] for m in modes[:-1]] + [list(range(modes[-1]))]
    places, axes = (slice(None), *np.ix_(*kept)), list(range(1, rank + 1))
    name = f"spectral_conv{rank}d"

    def convolve(w, x):
        spectrum = torch.fft.rfftn(x, dim=axes)
        mixed = torch.zeros(*spectrum.shape[:-1], 3, dtype=spectrum.dtype)
        kernel = torch.complex(*w[f"{name}/kernel"])
        mixed[places] = torch.einsum("b...i,...io->b...o", spectrum[places], kernel)
        return torch.fft.irfftn(mixed, grid, axes)

    shapes = {f"{name}/kernel": (2, *map(len, kept), 2, 3)}
    return layer(f"{name}(x, 3, {modes})", [*grid, 2], [*grid, 3], shapes, convolve)


def rotated(x, positions, wavelength, is_interleaved):
    """Pairs as complex numbers. x is [rows, positions, heads, features]."""
    half = x.shape[-1] // 2
    angles = positions[:, None, None] * wavelength ** (-torch.arange(half).double() / half)
    pairs = (x[..., ::2], x[..., 1::2]) if is_interleaved else x.chunk(2, -1)
    turned = torch.view_as_real(torch.complex(*pairs) * torch.exp(1j * angles))
    return (turned if is_interleaved else turned.transpose(-1, -2)).reshape(x.shape)


def runge_kutta(w, y):
    weights, slopes = [1 / 6, 1 / 3, 1 / 3, 1 / 6], [torch.zeros_like(y)]
    for share in [0, 0.5, 0.5, 1]:
        point, t = y + 0.3 * share * slopes[-1], 2 + 0.3 * share
        slopes.append(dense(w, "runge_kutta/rate/dense", point).tanh() * t)
    return y + 0.3 * sum(b * k for b, k in zip(weights, slopes[1:], strict=True))


def science():
    yield spectral([9], [3])
    yield spectral([6], [4])
    yield spectral([6, 7], [2, 3])
    yield spectral([4, 5, 4], [2, 1, 2])
    shape, steps = [5, 2, 6], torch.arange(5).double()
    yield layer("rotary_embedding(x)", shape, shape, {}, lambda w, x: rotated(x, steps, 1e4, False))
    yield layer(
        "rotary_embedding(x, 50, scaling_factor = 2, start_index = 3, interleaved = true)",
        shape, shape, {}, lambda w, x: rotated(x, (steps + 3) / 2, 50, True),
    )  # fmt: skip
    yield layer(
        "runge_kutta(x, rate, 0.3, t = 2)", [3], [3],
        dense_shapes(**{"runge_kutta/rate/dense": (3, 3)}), runge_kutta,
        "def rate(y, t) { tanh(dense(y, 3)) * t }\n",
    )  # fmt: skip


if __name__ == "__main__":
    for group, oracle in [(stages, keras), (turns, torch), (science, torch)]:
        text = f"# Written by record_procedures.py from {oracle.__name__} {oracle.__version__}.\n"
        text += "".join(f"\n#### {number}\n{case}" for number, case in enumerate(group(), 1))
        Path(__file__).with_name(f"{group.__name__}.cases").write_text(text)
