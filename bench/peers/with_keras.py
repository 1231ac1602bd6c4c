"""Keras on TensorFlow, tuned: it makes many steps in each call, and dense networks go through XLA,
whose CPU convolutions are slower than oneDNN's."""

import keras
import tensorflow as tf
from workloads import CONV_MODEL, LEARNING_RATE, NETWORKS, Conv, Dense, Dropout, Network

from peers import Calls, Options, training_data


def build(network: Network) -> keras.Model:
    model = keras.Sequential([keras.Input(network.shape)])
    for layer, before, _ in network.walk():
        if isinstance(layer, Dense):
            if len(before) > 1:
                model.add(keras.layers.Flatten())
            model.add(keras.layers.Dense(layer.units, "relu" if layer.relu else None))
        elif isinstance(layer, Conv):
            padding = "same" if layer.same else "valid"
            model.add(keras.layers.Conv2D(layer.filters, 3, padding=padding, activation="relu"))
        elif isinstance(layer, Dropout):
            model.add(keras.layers.Dropout(layer.rate))
        else:
            model.add(keras.layers.MaxPooling2D())
    return model


def epoch(_: Options, name: str, data: str) -> Calls:
    network = NETWORKS[name]
    x, y = training_data(network, data)
    model = build(network)
    optimizer = {"adam": keras.optimizers.Adam, "sgd": keras.optimizers.SGD}[network.optimizer]
    model.compile(
        optimizer(LEARNING_RATE),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=min(125, len(x) // network.batch),
        jit_compile=len(network.shape) == 1,
    )
    return [lambda: model.fit(x, y, batch_size=network.batch, verbose=0)]


def conv(_: Options) -> Calls:
    batch, side, channels, filters, kernel, _stride = CONV_MODEL
    layer = keras.layers.Conv2D(filters, kernel)

    def total() -> tf.Tensor:
        return tf.reduce_sum(layer(tf.random.normal([batch, side, side, channels])))

    total()  # makes the weights, which a traced function may not
    call = tf.function(total)
    return [lambda: float(call())]
