"""The layers of networks.py in JAX, each in the form that XLA runs fastest on a CPU."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from peers.reference import EPSILON, WeightQueue


def convolve(x: Array, kernel: Array, strides: int = 1, padding: str = "SAME") -> Array:
    space = "DHW"[5 - x.ndim :]
    layouts = (f"N{space}C", f"{space}IO", f"N{space}C")
    steps = [strides] * len(space)
    return jax.lax.conv_general_dilated(x, kernel, steps, padding, dimension_numbers=layouts)


def standardized(x: Array, axes: tuple[int, ...]) -> Array:
    return jax.nn.standardize(x, axes, epsilon=EPSILON)


class Layers(WeightQueue):
    floats = staticmethod(jnp.float32)
    relu = staticmethod(jax.nn.relu)
    relu6 = staticmethod(jax.nn.relu6)
    gelu = staticmethod(partial(jax.nn.gelu, approximate=False))
    tanh = staticmethod(jnp.tanh)
    sin = staticmethod(jnp.sin)
    mean = staticmethod(jnp.mean)
    global_average = staticmethod(partial(jnp.mean, axis=(1, 2)))
    concatenate = staticmethod(partial(jnp.concatenate, axis=-1))
    segment_sum = staticmethod(jax.ops.segment_sum)

    def dense(self, x: Array) -> Array:
        w = self.next()
        return (x.reshape(-1, x.shape[-1]) @ w["kernel"] + w["bias"]).reshape(*x.shape[:-1], -1)

    def conv(self, x: Array, strides: int = 1) -> Array:
        w = self.next()
        return convolve(x, w["kernel"], strides) + w.get("bias", 0)

    def depthwise(self, x: Array, strides: int) -> Array:
        """As nine shifted products, since a grouped convolution's gradient is very slow."""
        kernel, side = self.next()["kernel"][..., 0], x.shape[1]
        margins = (1, 1) if strides == 1 else (0, 1)
        x = jnp.pad(x, [(0, 0), margins, margins, (0, 0)])
        taps = [slice(i, i + side - strides + 1, strides) for i in range(3)]
        return sum(x[:, taps[i], taps[j]] * kernel[i, j] for i in range(3) for j in range(3))

    def conv_transpose(self, x: Array) -> Array:
        """The windows do not overlap, so it is one matrix product."""
        w = self.next()
        subscripts = "nhwc,ijfc->nhiwjf" if x.ndim == 4 else "ndhwc,ijkfc->ndihjwkf"
        y = jnp.einsum(subscripts, x, w["kernel"])
        return y.reshape(len(x), *(2 * side for side in x.shape[1:-1]), -1) + w["bias"]

    def max_pool(self, x: Array) -> Array:
        halves = [length for side in x.shape[1:-1] for length in (side // 2, 2)]
        return x.reshape(len(x), *halves, -1).max(tuple(range(2, len(halves) + 1, 2)))

    def affine(self, x: Array) -> Array:
        w = self.next()
        return x * w["gamma"] + w["beta"]

    def batch_norm(self, x: Array) -> Array:
        return self.affine(standardized(x, (0, 1, 2)))

    def group_norm(self, x: Array, groups: int) -> Array:
        grouped = x.reshape(len(x), -1, groups, x.shape[-1] // groups)
        return self.affine(standardized(grouped, (1, 3)).reshape(x.shape))

    def layer_norm(self, x: Array) -> Array:
        return self.affine(standardized(x, (-1,)))

    def causal_attention(self, x: Array, heads: int) -> Array:
        query, key, value = jnp.unstack(x.reshape(*x.shape[:2], 3, heads, -1), axis=2)
        y = jax.nn.dot_product_attention(query, key, value, is_causal=True)
        return y.reshape(*x.shape[:2], -1)

    def lstm(self, x: Array) -> Array:
        w = self.next()

        def advance(state: tuple[Array, Array], inputs: Array) -> tuple[tuple[Array, Array], None]:
            hidden, cell = state
            i, f, c, o = jnp.split(inputs + hidden @ w["recurrent_kernel"], 4, -1)
            cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(c)
            return (jax.nn.sigmoid(o) * jnp.tanh(cell), cell), None

        start = jnp.zeros((len(x), len(w["recurrent_kernel"])))
        return jax.lax.scan(advance, (start, start), x.swapaxes(0, 1) @ w["kernel"] + w["bias"])[0][
            0
        ]

    def take(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def mse(self, x: Array, target: Array) -> Array:
        return jnp.square(x - target).mean()

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        chosen = jnp.take_along_axis(logits, labels[..., None], -1)
        return jax.nn.logsumexp(logits, -1).mean() - chosen.mean()

    def binary_cross_entropy(self, logits: Array, target: Array) -> Array:
        return (jax.nn.softplus(logits) - logits * target).mean()

    def derivatives(self, f: Callable[..., Array], x: Array, t: Array) -> tuple[Array, ...]:
        """u, u_t, u_x, u_xx, in forward mode."""
        ones = (jnp.ones_like(x),)
        (u, u_x), (_, u_xx) = jax.jvp(lambda x: jax.jvp(lambda x: f(x, t), (x,), ones), (x,), ones)
        return u, jax.jvp(lambda t: f(x, t), (t,), ones)[1], u_x, u_xx
