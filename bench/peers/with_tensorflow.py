"""TensorFlow without Keras: a step is one graph, on oneDNN's kernels. JAX stands for XLA."""

import tensorflow as tf
from workloads import LEARNING_RATE, STEPS, Optimizer

from peers import Calls, Options, networks
from peers.reference import STATES, Reference
from peers.tensorflow_layers import Layers


def move(
    optimizer: Optimizer, w: tf.Variable, moments: list[tf.Variable], g: tf.Tensor, count: tf.Tensor
) -> None:
    if optimizer.decay:
        w.assign(w * (1 - optimizer.rate * optimizer.decay))
    if optimizer.momentum:
        tf.raw_ops.ResourceApplyKerasMomentum(
            var=w.handle,
            accum=moments[0].handle,
            lr=optimizer.rate,
            grad=g,
            momentum=optimizer.momentum,
        )
        return
    tf.raw_ops.ResourceApplyAdam(
        var=w.handle,
        m=moments[0].handle,
        v=moments[1].handle,
        beta1_power=0.9**count,
        beta2_power=0.999**count,
        lr=LEARNING_RATE,
        beta1=0.9,
        beta2=0.999,
        epsilon=1e-7,
        grad=g,
    )


def step(_: Options, name: str, folder: str) -> Calls:
    reference, optimizer = Reference(folder), STEPS[name].optimizer
    weights = [
        {key: tf.Variable(values, trainable=key not in STATES) for key, values in layer.items()}
        for layer in reference.layers.values()
    ]
    trained = [w for w in tf.nest.flatten(weights) if w.trainable]
    moments = [[tf.Variable(tf.zeros_like(w)) for _ in range(2)] for w in trained]
    count = tf.Variable(0.0)

    @tf.function(autograph=False)
    def advance(*batch: tf.Tensor) -> tf.Tensor:
        loss = getattr(networks, name)(Layers(weights), *batch)
        gradients = [tf.convert_to_tensor(g) for g in tf.gradients(loss, trained)]
        if optimizer.clipnorm:
            gradients = tf.clip_by_global_norm(gradients, optimizer.clipnorm)[0]
        steps = count.assign_add(1)
        for parts in zip(trained, moments, gradients, strict=True):
            move(optimizer, *parts, steps)
        return loss

    batch = [tf.constant(column) for column in reference.batch]
    reference.check(sum(w.shape.num_elements() for w in trained), lambda: advance(*batch))
    return [lambda: advance(*batch)]
