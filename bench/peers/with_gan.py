"""A step of models/gan.model in PyTorch or JAX: the critic's update, and then the generator's on
new noise. Each computes only the gradient that it needs."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from peers import Calls, Options

ROWS, LATENT, RATE, BETAS, EPSILON = 64, 64, 2e-4, (0.5, 0.999), 1e-7
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((ROWS, 784), np.float32)


def first_weights(widths: list[int]) -> list[np.ndarray]:
    """Each layer's kernel, and then its bias."""
    weights = []
    for inputs, units in pairwise(widths):
        limit = np.sqrt(6 / (inputs + units))
        weights += [RANDOM.uniform(-limit, limit, (inputs, units)), np.zeros(units)]
    return [weight.astype(np.float32) for weight in weights]


def network(nn: Any, weights: Any, x: Any) -> Any:
    """`nn` is torch.nn.functional or jax.nn."""
    for layer in range(0, len(weights), 2):
        x = (nn.leaky_relu(x, 0.2) if layer else x) @ weights[layer] + weights[layer + 1]
    return x


def critic_loss(nn: Any, join: Any, critic: Any, generator: Any, real: Any, noise: Any) -> Any:
    scores = network(nn, critic, join([real, nn.sigmoid(network(nn, generator, noise))]))
    return (nn.softplus(-scores[:ROWS]) + nn.softplus(scores[ROWS:])).mean()


def generator_loss(nn: Any, generator: Any, critic: Any, noise: Any) -> Any:
    return nn.softplus(-network(nn, critic, nn.sigmoid(network(nn, generator, noise)))).mean()


def with_torch(networks: list[list[int]], is_compiled: bool) -> Callable[[], object]:
    import torch

    nn, real = torch.nn.functional, torch.tensor(IMAGES)
    critic, generator = (
        [torch.tensor(weight, requires_grad=True) for weight in first_weights(widths)]
        for widths in networks
    )
    losses = [partial(critic_loss, nn, torch.cat), partial(generator_loss, nn)]
    losses = [torch.compile(loss) if is_compiled else loss for loss in losses]
    adams = [torch.optim.Adam(own, RATE, BETAS, EPSILON, fused=True) for own in (critic, generator)]
    turns = [
        (critic, [weight.detach() for weight in generator], real),
        (generator, [weight.detach() for weight in critic]),
    ]

    def step() -> None:
        for loss, adam, arguments in zip(losses, adams, turns, strict=True):
            adam.zero_grad()
            loss(*arguments, torch.randn(ROWS, LATENT)).backward()
            adam.step()

    return step


def with_jax(networks: list[list[int]]) -> Callable[[], object]:
    import jax
    import jax.numpy as jnp

    def adam(state: Any, gradients: Any, count: Any) -> Any:
        weights, means, squares = state
        means = [m + (1 - BETAS[0]) * (g - m) for m, g in zip(means, gradients, strict=True)]
        squares = [
            v + (1 - BETAS[1]) * (g * g - v) for v, g in zip(squares, gradients, strict=True)
        ]
        rate = RATE * jnp.sqrt(1 - BETAS[1] ** count) / (1 - BETAS[0] ** count)
        moved = zip(weights, means, squares, strict=True)
        return [w - rate * m / (jnp.sqrt(v) + EPSILON) for w, m, v in moved], means, squares

    @partial(jax.jit, donate_argnums=(0, 1, 2))
    def both(critic: Any, generator: Any, count: Any, real: Any) -> Any:
        noise = jax.random.normal(jax.random.key(count), (2, ROWS, LATENT))
        loss = partial(critic_loss, jax.nn, jnp.concatenate)
        critic = adam(critic, jax.grad(loss)(critic[0], generator[0], real, noise[0]), count)
        gradients = jax.grad(partial(generator_loss, jax.nn))(generator[0], critic[0], noise[1])
        return critic, adam(generator, gradients, count), count + 1

    def start(widths: list[int]) -> Any:
        weights = first_weights(widths)
        return tuple([jnp.array(share * weight) for weight in weights] for share in (1, 0, 0))

    state, real = [*map(start, networks), jnp.array(1)], jnp.array(IMAGES)

    def step() -> None:
        state[:] = jax.block_until_ready(both(*state, real))

    return step


def step(options: Options, width: str) -> Calls:
    narrow, wide = int(width), 2 * int(width)
    networks = [[784, wide, narrow, 1], [LATENT, narrow, wide, 784]]
    return [with_jax(networks) if "jax" in options else with_torch(networks, "compile" in options)]
