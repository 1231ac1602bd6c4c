"""The layers of networks.py in TensorFlow, with its fused operations."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from peers.reference import EPSILON, WeightQueue


def standardized(x: Tensor, axes: list[int]) -> Tensor:
    mean, variance = tf.nn.moments(x, axes, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + EPSILON)


class Layers(WeightQueue):
    floats = staticmethod(partial(tf.cast, dtype=tf.float32))
    relu = staticmethod(tf.nn.relu)
    relu6 = staticmethod(tf.nn.relu6)
    gelu = staticmethod(tf.nn.gelu)
    tanh = staticmethod(tf.tanh)
    sin = staticmethod(tf.sin)
    mean = staticmethod(tf.reduce_mean)
    global_average = staticmethod(partial(tf.reduce_mean, axis=(1, 2)))
    max_pool = staticmethod(partial(tf.nn.max_pool, ksize=2, strides=2, padding="VALID"))
    concatenate = staticmethod(partial(tf.concat, axis=-1))
    take = staticmethod(tf.gather)
    segment_sum = staticmethod(tf.math.unsorted_segment_sum)

    def dense(self, x: Tensor) -> Tensor:
        w = self.next()
        y = tf.nn.bias_add(tf.reshape(x, [-1, x.shape[-1]]) @ w["kernel"], w["bias"])
        return tf.reshape(y, [*x.shape[:-1], -1])

    def conv(self, x: Tensor, strides: int = 1) -> Tensor:
        w = self.next()
        y = tf.nn.convolution(x, w["kernel"], strides, "SAME")
        return tf.nn.bias_add(y, w["bias"]) if "bias" in w else y

    def depthwise(self, x: Tensor, strides: int) -> Tensor:
        return tf.nn.depthwise_conv2d(x, self.next()["kernel"], [1, strides, strides, 1], "SAME")

    def conv_transpose(self, x: Tensor) -> Tensor:
        w = self.next()
        shape = [x.shape[0], *(2 * side for side in x.shape[1:-1]), w["bias"].shape[0]]
        return tf.nn.bias_add(tf.nn.conv_transpose(x, w["kernel"], shape, 2, "VALID"), w["bias"])

    def affine(self, x: Tensor) -> Tensor:
        w = self.next()
        return x * w["gamma"] + w["beta"]

    def batch_norm(self, x: Tensor) -> Tensor:
        w = self.next()
        return tf.compat.v1.nn.fused_batch_norm(x, w["gamma"], w["beta"], epsilon=EPSILON)[0]

    def group_norm(self, x: Tensor, groups: int) -> Tensor:
        grouped = tf.reshape(x, [x.shape[0], -1, groups, x.shape[-1] // groups])
        return self.affine(tf.reshape(standardized(grouped, [1, 3]), x.shape))

    def layer_norm(self, x: Tensor) -> Tensor:
        return self.affine(standardized(x, [-1]))

    def causal_attention(self, x: Tensor, heads: int) -> Tensor:
        rows, length, _ = x.shape
        parts = tf.transpose(tf.reshape(x, [rows, length, 3, heads, -1]), [2, 0, 3, 1, 4])
        query, key, value = tf.unstack(parts)
        scores = tf.matmul(query * query.shape[-1] ** -0.5, key, transpose_b=True)
        y = tf.nn.softmax(scores + np.triu(np.full((length, length), -1e9, np.float32), 1)) @ value
        return tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [rows, length, -1])

    def lstm(self, x: Tensor) -> Tensor:
        """BlockLSTMV2 has Keras's order of gates, but its gradient assumes this older one."""

        def reordered(weights: Tensor) -> Tensor:
            entry, forget, cell, output = tf.split(weights, 4, axis=-1)
            return tf.concat([entry, cell, forget, output], -1)

        w = self.next()
        start = tf.zeros([x.shape[0], w["recurrent_kernel"].shape[0]])
        return tf.raw_ops.BlockLSTM(
            seq_len_max=tf.constant(x.shape[1], tf.int64),
            x=tf.transpose(x, [1, 0, 2]),
            cs_prev=start,
            h_prev=start,
            w=reordered(tf.concat([w["kernel"], w["recurrent_kernel"]], 0)),
            b=reordered(w["bias"]),
            forget_bias=0,
            cell_clip=-1,
            **dict.fromkeys(("wci", "wcf", "wco"), start[0]),  # peepholes, which are off
        ).h[-1]

    def mse(self, x: Tensor, target: Tensor) -> Tensor:
        return tf.reduce_mean(tf.math.squared_difference(x, target))

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    def binary_cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(target, logits))

    def derivatives(self, f: Callable[..., Tensor], x: Tensor, t: Tensor) -> tuple[Tensor, ...]:
        """u, u_t, u_x, u_xx"""
        u = f(x, t)
        u_x, u_t = tf.gradients(u, [x, t])
        return u, u_t, u_x, *tf.gradients(u_x, x)
