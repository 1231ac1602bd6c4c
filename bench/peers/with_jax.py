"""JAX. A dense network's whole epoch is one compiled loop; convolutions are slow inside one."""

from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from workloads import (
    CONV_MODEL,
    LEARNING_RATE,
    NETWORKS,
    STEPS,
    Conv,
    Dense,
    Dropout,
    Network,
    Optimizer,
    Pool,
)

from peers import Calls, Options, networks, training_data
from peers.jax_layers import Layers, convolve
from peers.reference import STATES, Reference

Tree = Any


def first_weights(network: Network, seed: jax.Array) -> Tree:
    weights = {}
    for i, (layer, before, after) in enumerate(network.walk()):
        if isinstance(layer, Dense | Conv):
            inputs = (prod(before),) if isinstance(layer, Dense) else (3, 3, before[2])
            key, shape = jax.random.fold_in(seed, i), (*inputs, after[-1])
            weights[i] = jax.nn.initializers.glorot_uniform()(key, shape), jnp.zeros(after[-1])
    return weights


def forward(network: Network, weights: Tree, x: jax.Array, key: jax.Array) -> jax.Array:
    for i, layer in enumerate(network.layers):
        if isinstance(layer, Dense):
            x = x.reshape(len(x), -1) @ weights[i][0] + weights[i][1]
            x = jax.nn.relu(x) if layer.relu else x
        elif isinstance(layer, Conv):
            padding = "SAME" if layer.same else "VALID"
            x = jax.nn.relu(convolve(x, weights[i][0], 1, padding) + weights[i][1])
        elif isinstance(layer, Pool):
            window = (1, 2, 2, 1)
            x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")
        elif isinstance(layer, Dropout):
            kept = jax.random.bernoulli(jax.random.fold_in(key, i), 1 - layer.rate, x.shape)
            x = jnp.where(kept, x * (1 / (1 - layer.rate)), 0)
    return x


def sgd(weights: Tree, gradients: Tree, moments: Tree, _: jax.Array) -> tuple[Tree, Tree]:
    return jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients), moments


def adam(weights: Tree, gradients: Tree, moments: Tree, step: jax.Array) -> tuple[Tree, Tree]:
    means = jax.tree.map(lambda m, g: m + 0.1 * (g - m), moments[0], gradients)
    squares = jax.tree.map(lambda v, g: v + 0.001 * (g * g - v), moments[1], gradients)
    rate = LEARNING_RATE * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    moved = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-7), weights, means, squares
    )
    return moved, (means, squares)


def epoch(_: Options, name: str, data: str) -> Calls:
    network, seed = NETWORKS[name], jax.random.key(0)
    x, y = map(jnp.asarray, training_data(network, data))
    update = {"adam": adam, "sgd": sgd}[network.optimizer]

    def loss_of(weights: Tree, images: jax.Array, labels: jax.Array, key: jax.Array) -> jax.Array:
        logs = jax.nn.log_softmax(forward(network, weights, images, key))
        return -jnp.take_along_axis(logs, labels[:, None], 1).mean()

    def one_step(
        state: Tree, rows: jax.Array, x: jax.Array, y: jax.Array
    ) -> tuple[Tree, jax.Array]:
        weights, moments, count = state
        key = jax.random.fold_in(seed, count)
        loss, gradients = jax.value_and_grad(loss_of)(weights, x[rows], y[rows], key)
        return (*update(weights, gradients, moments, count + 1), count + 1), loss

    def steps(state: Tree, order: jax.Array, x: jax.Array, y: jax.Array) -> tuple[Tree, jax.Array]:
        return jax.lax.scan(lambda state, rows: one_step(state, rows, x, y), state, order)

    is_dense = len(network.shape) == 1
    advance = jax.jit(steps if is_dense else one_step, donate_argnums=0)
    weights = first_weights(network, seed)
    moments = tuple(jax.tree.map(jnp.zeros_like, weights) for _ in range(2 * (update is adam)))
    state = weights, moments, jnp.int32(0)

    def run() -> None:
        nonlocal state
        order = np.random.default_rng().permutation(len(x)).reshape(-1, network.batch)
        for rows in [order] if is_dense else order:
            state, _ = advance(state, rows, x, y)
        jax.block_until_ready(state)

    return [run]


def conv(_: Options) -> Calls:
    batch, side, channels, filters, size, _stride = CONV_MODEL
    seed = jax.random.key(0)
    kernel = jax.random.normal(seed, (size, size, channels, filters))

    @jax.jit
    def total(key: jax.Array, kernel: jax.Array) -> jax.Array:
        images = jax.random.normal(key, (batch, side, side, channels))
        return convolve(images, kernel, 1, "VALID").sum()

    return [lambda: float(total(seed, kernel))]


def optimize(
    optimizer: Optimizer, weights: Tree, gradients: Tree, moments: Tree, step: jax.Array
) -> tuple[Tree, Tree]:
    rate, momentum, decay, clipnorm = optimizer
    if clipnorm:
        norm = jnp.sqrt(sum(jnp.vdot(g, g) for g in jax.tree.leaves(gradients)))
        gradients = jax.tree.map(lambda g: g * (clipnorm / jnp.maximum(norm, clipnorm)), gradients)
    weights = jax.tree.map(lambda w: w * (1 - rate * decay), weights)
    if not momentum:
        return adam(weights, gradients, moments, step)
    speeds = jax.tree.map(lambda m, g: momentum * m - rate * g, moments[0], gradients)
    return jax.tree.map(jnp.add, weights, speeds), (speeds, moments[1])


def step(_: Options, name: str, folder: str) -> Calls:
    reference = Reference(folder)
    layers, batch = list(reference.layers.values()), jax.device_put(reference.batch)
    trained = [{key: jnp.array(layer[key]) for key in layer.keys() - STATES} for layer in layers]

    def loss_of(weights: Tree, batch: Tree) -> jax.Array:
        with_states = [layer | own for layer, own in zip(layers, weights, strict=True)]
        return getattr(networks, name)(Layers(with_states), *batch)

    def one_step(state: Tree, batch: Tree) -> tuple[Tree, jax.Array]:
        weights, moments, count = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        moved = optimize(STEPS[name].optimizer, weights, gradients, moments, count + 1)
        return (*moved, count + 1), loss

    advance = jax.jit(one_step, donate_argnums=0)
    state = trained, tuple(jax.tree.map(jnp.zeros_like, trained) for _ in range(2)), jnp.int32(0)

    def run() -> jax.Array:
        nonlocal state
        state, loss = advance(state, batch)
        return loss.block_until_ready()

    reference.check(sum(w.size for w in jax.tree.leaves(trained)), run)
    return [run]
