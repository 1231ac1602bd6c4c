"""The layers of networks.py in PyTorch: the functions that its modules call."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from peers.reference import EPSILON, STATES, WeightQueue


def laid_out(x: Tensor, is_compiled: bool) -> Tensor:
    """Channels last in memory, except that eager PyTorch is faster on volumes with them first."""
    layouts = {4: torch.channels_last} | ({5: torch.channels_last_3d} if is_compiled else {})
    return x.clone(memory_format=layouts.get(x.dim(), torch.contiguous_format))


def as_weight(scope: str, name: str, values: np.ndarray, is_compiled: bool) -> Tensor:
    """In PyTorch's order of axes: outputs, inputs, window."""
    weight = torch.as_tensor(values)
    if name.endswith("kernel"):
        weight = weight.movedim((-1, -2), (1, 0) if "depthwise" in scope else (0, 1))
    return laid_out(weight, is_compiled).requires_grad_(name not in STATES)


def as_column(values: np.ndarray, is_compiled: bool) -> Tensor:
    """The channels of an image become axis 1."""
    column = torch.as_tensor(values)
    if column.dim() > 3 and values.dtype != np.int32:
        return laid_out(column.movedim(-1, 1), is_compiled)
    return column if column.is_floating_point() else column.long()


class Layers(WeightQueue):
    floats = staticmethod(Tensor.float)
    gelu = staticmethod(functional.gelu)
    tanh = staticmethod(torch.tanh)
    sin = staticmethod(torch.sin)
    mean = staticmethod(torch.mean)
    mse = staticmethod(functional.mse_loss)
    binary_cross_entropy = staticmethod(functional.binary_cross_entropy_with_logits)

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def relu6(self, x: Tensor) -> Tensor:
        return functional.relu6(x)  # in place, it would copy x for the gradient

    def concatenate(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, 1)

    def dense(self, x: Tensor) -> Tensor:
        w = self.next()
        return functional.linear(x, w["kernel"], w["bias"])

    def conv(self, x: Tensor, strides: int = 1, groups: int = 1) -> Tensor:
        w, convolve = self.next(), functional.conv2d if x.dim() == 4 else functional.conv3d
        return convolve(x, w["kernel"], w.get("bias"), strides, w["kernel"].size(2) // 2, 1, groups)

    def depthwise(self, x: Tensor, strides: int) -> Tensor:
        return self.conv(x, strides, groups=x.size(1))

    def conv_transpose(self, x: Tensor) -> Tensor:
        w = self.next()
        convolve = functional.conv_transpose2d if x.dim() == 4 else functional.conv_transpose3d
        return convolve(x, w["kernel"], w["bias"], 2)

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 2) if x.dim() == 4 else functional.max_pool3d(x, 2)

    def global_average(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def batch_norm(self, x: Tensor) -> Tensor:
        w = self.next()
        moving = w["moving_mean"], w["moving_variance"]
        return functional.batch_norm(x, *moving, w["gamma"], w["beta"], True, eps=EPSILON)

    def group_norm(self, x: Tensor, groups: int) -> Tensor:
        w = self.next()
        return functional.group_norm(x, groups, w["gamma"], w["beta"], EPSILON)

    def layer_norm(self, x: Tensor) -> Tensor:
        w = self.next()
        return functional.layer_norm(x, x.shape[-1:], w["gamma"], w["beta"], EPSILON)

    def causal_attention(self, x: Tensor, heads: int) -> Tensor:
        query, key, value = (
            part.transpose(1, 2) for part in x.unflatten(2, (3, heads, -1)).unbind(2)
        )
        y = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return y.transpose(1, 2).flatten(2)

    def lstm(self, x: Tensor) -> Tensor:
        w = self.next()
        weights = [w["kernel"], w["recurrent_kernel"], w["bias"], torch.zeros_like(w["bias"])]
        start = x.new_zeros(1, len(x), w["recurrent_kernel"].size(1))
        _, hidden, _ = torch.lstm(x, (start, start), weights, True, 1, 0.0, True, False, True)
        return hidden[0]

    def take(self, table: Tensor, indices: Tensor) -> Tensor:
        return functional.embedding(indices, table)

    def segment_sum(self, x: Tensor, ids: Tensor, count: int) -> Tensor:
        return x.new_zeros(count, x.size(1)).index_add_(0, ids, x)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        if logits.dim() == 3:
            logits, labels = logits.flatten(0, 1), labels.flatten()
        return functional.cross_entropy(logits, labels)

    def derivatives(self, f: Callable[..., Tensor], x: Tensor, t: Tensor) -> tuple[Tensor, ...]:
        """u, u_t, u_x, u_xx. Reverse mode is faster eagerly, but cannot be nested if compiled."""
        ones = torch.ones_like(x)
        if torch.compiler.is_compiling():
            x, t = x.contiguous(), t.contiguous()
            (u, u_x), (_, u_xx) = torch.func.jvp(
                lambda x: torch.func.jvp(lambda x: f(x, t), (x,), (ones,)), (x,), (ones,)
            )
            return u, torch.func.jvp(lambda t: f(x, t), (t,), (ones,))[1], u_x, u_xx
        u = f(x.requires_grad_(), t.requires_grad_())
        u_x, u_t = torch.autograd.grad(u, (x, t), ones, create_graph=True)
        return u, u_t, u_x, *torch.autograd.grad(u_x, x, ones, create_graph=True)
