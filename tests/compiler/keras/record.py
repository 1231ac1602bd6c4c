"""Writes the .cases files beside it from Keras on TensorFlow. Usage: record.py [GROUP...]"""

import sys
from pathlib import Path

import keras
from harness import Both, Case, call_text, made, plain, record, snake
from keras import constraints, losses, metrics, ops, optimizers, regularizers
from keras import layers as nn
from keras.optimizers import schedules

IMAGE, SERIES, VOLUME = [5, 6, 2], [6, 3], [3, 4, 5, 2]
YES_OR_NO = (0, 2, 1)
# TensorFlow's gradient of a cross-entropy from logits is right only for targets that add up to 1.
DISTRIBUTION = (0, 1, 2)


def layer(cls, shape, **arguments):
    both = made(cls, "x", **arguments)
    return Case(both.text, both.value, {"x": shape}, has_gain=cls is not nn.Normalization)


def written(body, network, **inputs):
    """For what is spelt differently, such as an axis that counts the batch."""
    return Case(body, network, inputs)


def masked(body, network, **inputs):
    return Case(body, network, inputs, {"mask": (0, 3, 1)})


def penalties(*weights):
    rules = {"activity_regularizer": made(regularizers.L1L2, l1=0.01, l2=0.02)}
    for weight in weights:
        rules[f"{weight}_regularizer"] = made(regularizers.L2, l2=0.05)
        rules[f"{weight}_constraint"] = made(constraints.MaxNorm, max_value=0.4)
    return rules


def activations():
    def activation(name, **arguments):
        function = getattr(keras.activations, name)
        network = nn.Lambda(lambda x: function(8 * x, **arguments) / 8)
        return written(call_text(name, "8 * x", **arguments) + " / 8", network, x=[3, 4])

    names = """relu leaky_relu relu6 elu selu celu gelu silu swish hard_silu hard_swish mish
        softplus squareplus sparse_plus sigmoid softmax log_softmax log_sigmoid hard_sigmoid
        sparse_sigmoid linear softsign tanh hard_tanh tanh_shrink soft_shrink hard_shrink glu"""
    for name in names.split():
        yield activation(name)
    yield activation("relu", negative_slope=0.1, max_value=4.0, threshold=1.0)
    yield activation("leaky_relu", negative_slope=0.05)
    yield activation("elu", alpha=0.5)
    yield activation("celu", alpha=2.0)
    yield activation("gelu", approximate=True)
    yield activation("softmax", axis=-2)
    yield activation("soft_shrink", threshold=2.0)
    yield activation("threshold", threshold=1.0, default_value=-2.0)
    yield layer(nn.Activation, [4], activation="exponential")
    yield layer(nn.Activation, [3, 4], activation="sparsemax")
    yield layer(nn.PReLU, IMAGE)
    yield written("prelu(x, shared_axes = [0, 1])", nn.PReLU(shared_axes=[1, 2]), x=IMAGE)
    softmax = nn.Lambda(lambda pair: nn.Softmax().call(pair[0], mask=pair[1] > 0), (9,))
    yield masked("softmax(x, mask = mask)", lambda *pair: softmax(list(pair)), x=[9], mask=[9])


def layers():
    yield layer(nn.Dense, [2, 3, 4], units=3, activation="tanh", use_bias=False)
    yield layer(nn.Dense, [4], units=3, **penalties("kernel", "bias"))
    for rule in [
        made(constraints.NonNeg),
        made(constraints.UnitNorm, axis=1),
        made(constraints.MinMaxNorm, min_value=0.6, max_value=0.7, rate=0.5),
    ]:
        yield layer(nn.Dense, [4], units=3, kernel_constraint=rule, kernel_regularizer="l1")
    table = made(nn.Embedding, "x", input_dim=6, output_dim=3, embeddings_regularizer="l2")
    yield Case(table.text, table.value, {"x": [2, 4]}, {"x": (0, 6, 1)}, has_gain=False)
    yield layer(nn.Rescaling, IMAGE, scale=0.5, offset=-1.0)
    yield layer(nn.ActivityRegularization, [4], l1=0.1, l2=0.2)
    yield layer(nn.TimeDistributed, [3, 2, 2], layer=made(nn.Flatten))
    yield layer(nn.Flatten, IMAGE)
    yield layer(nn.Reshape, IMAGE, target_shape=[-1, 4])
    yield layer(nn.Permute, IMAGE, dims=[3, 1, 2])
    yield layer(nn.RepeatVector, [4], n=3)
    yield layer(nn.ZeroPadding1D, SERIES, padding=(1, 2))
    yield layer(nn.ZeroPadding2D, IMAGE, padding=((0, 1), (2, 0)))
    yield layer(nn.ZeroPadding2D, IMAGE, padding=(1, 2))
    yield layer(nn.ZeroPadding3D, VOLUME)
    yield layer(nn.Cropping1D, SERIES, cropping=(2, 1))
    yield layer(nn.Cropping2D, IMAGE, cropping=((0, 1), (2, 1)))
    yield layer(nn.Cropping3D, VOLUME)
    yield layer(nn.UpSampling1D, SERIES, size=3)
    yield layer(nn.UpSampling2D, IMAGE, size=(2, 3))
    yield layer(nn.UpSampling3D, VOLUME, size=(1, 2, 2))
    for cls in [nn.Add, nn.Subtract, nn.Multiply, nn.Average, nn.Maximum, nn.Minimum]:
        merge = cls()
        body = f"{snake(cls.__name__)}([x, y])"
        yield written(body, lambda x, y, merge=merge: merge([x, y]), x=SERIES, y=SERIES)
    join, dot, cosine = nn.Concatenate(axis=1), nn.Dot((2, 1)), nn.Dot(-1, normalize=True)
    yield written("concatenate([x, y], 0)", lambda x, y: join([x, y]), x=SERIES, y=[2, 3])
    yield written("dot([x, y], [1, 0])", lambda x, y: dot([x, y]), x=SERIES, y=[3, 2])
    yield written(
        "dot([x, y], axes = -1, normalize = true)", lambda x, y: cosine([x, y]), x=[4], y=[4]
    )

    yield layer(nn.BatchNormalization, [4])
    yield layer(nn.BatchNormalization, IMAGE, momentum=0.6, epsilon=0.1, center=False)
    yield layer(nn.BatchNormalization, IMAGE, axis=-2, scale=False, beta_regularizer="l2")
    yield layer(nn.BatchNormalization, IMAGE, trainable=False)
    yield layer(nn.LayerNormalization, SERIES)
    yield layer(nn.LayerNormalization, IMAGE, axis=[-3, -1], epsilon=0.1, center=False)
    yield layer(nn.GroupNormalization, [3, 2, 6], groups=2)
    yield layer(nn.GroupNormalization, SERIES, groups=-1, scale=False)
    yield layer(nn.GroupNormalization, IMAGE, groups=3, axis=-2)
    yield layer(nn.RMSNormalization, SERIES)
    yield layer(nn.RMSNormalization, IMAGE, axis=[-2, -1], epsilon=0.1)
    yield layer(nn.UnitNormalization, IMAGE, axis=-2)
    for arguments in [{}, {"axis": None}, {"axis": [-2, -1], "invert": True}]:
        case = layer(nn.Normalization, IMAGE, **arguments)
        case.body += " |> dense(1)"
        case.network = lambda x, scale=case.network: nn.Dense(1)(scale(x))
        yield case
    given = made(nn.Normalization, "x", mean=[1.0, 2.0], variance=[4.0, 0.25])
    yield written(given.text, given.value, x=IMAGE)


def convolutions():
    yield layer(nn.Conv1D, SERIES, filters=2, kernel_size=3, padding="causal", strides=2)
    yield layer(nn.Conv1D, SERIES, filters=2, kernel_size=2, padding="same", dilation_rate=3)
    yield layer(nn.Conv1D, [5, 4], filters=6, kernel_size=2, groups=2)
    yield layer(nn.Conv2D, IMAGE, filters=3, kernel_size=(2, 3), strides=(2, 1), activation="elu")
    yield layer(nn.Conv2D, IMAGE, filters=1, kernel_size=4, strides=3, padding="same")
    yield layer(nn.Conv2D, IMAGE, filters=2, kernel_size=7, padding="same", use_bias=False)
    yield layer(nn.Conv2D, IMAGE, filters=2, kernel_size=2, dilation_rate=(2, 3))
    yield layer(nn.Conv2D, [4, 4, 6], filters=6, kernel_size=3, groups=3, padding="same")
    yield layer(nn.Conv2D, IMAGE, filters=2, kernel_size=1, **penalties("kernel", "bias"))
    yield layer(nn.Conv3D, VOLUME, filters=2, kernel_size=(2, 1, 3), strides=2, padding="same")
    for padding in ["valid", "same"]:
        common = {"filters": 2, "padding": padding}
        for size, stride in [(3, 2), (2, 3), (4, 2), (4, 1), (5, 3)]:
            yield layer(nn.Conv1DTranspose, [4, 3], kernel_size=size, strides=stride, **common)
        for extra in [0, 1]:
            common |= {"strides": 2, "output_padding": extra}
            yield layer(nn.Conv2DTranspose, [3, 4, 3], kernel_size=(3, 5), **common)
    yield layer(nn.Conv3DTranspose, [2, 3, 2, 2], filters=3, kernel_size=2, strides=(1, 2, 2))
    yield layer(nn.DepthwiseConv1D, SERIES, kernel_size=3, strides=2, depth_multiplier=2)
    yield layer(nn.DepthwiseConv2D, IMAGE, kernel_size=3, padding="same", **penalties("depthwise"))
    yield layer(nn.DepthwiseConv2D, IMAGE, kernel_size=2, dilation_rate=2, depth_multiplier=3)
    yield layer(nn.SeparableConv1D, SERIES, filters=2, kernel_size=3, dilation_rate=2)
    yield layer(
        nn.SeparableConv2D, IMAGE, filters=3, kernel_size=3, strides=2, padding="same",
        depth_multiplier=2, activation="relu",
    )  # fmt: skip
    for kind in ["Max", "Average"]:
        for rank, shape in enumerate([SERIES, IMAGE, VOLUME], 1):
            pooling = getattr(nn, f"{kind}Pooling{rank}D")
            yield layer(pooling, shape, pool_size=2)
            yield layer(pooling, shape, pool_size=3, strides=2, padding="same")
            yield layer(getattr(nn, f"Global{kind}Pooling{rank}D"), shape, keepdims=rank == 2)
        yield layer(getattr(nn, f"Adaptive{kind}Pooling2D"), IMAGE, output_size=(3, 2))
    yield masked(
        "global_average_pooling1d(x, mask = mask)",
        lambda x, mask: nn.GlobalAveragePooling1D()(x, mask=mask > 0),
        x=[9, 2], mask=[9],
    )  # fmt: skip
    yield masked(
        "batch_normalization(x, momentum = 0.5, mask = mask)",
        lambda x, mask: nn.Lambda(lambda y: y + 0)(  # so that the mask does not reach the loss
            nn.BatchNormalization(momentum=0.5, name="batch_normalization")(x, mask=mask > 0)
        ),
        x=[9, 2], mask=[9],
    )  # fmt: skip


def recurrent():
    for cls in [nn.SimpleRNN, nn.LSTM, nn.GRU]:
        name = snake(cls.__name__)
        yield layer(cls, SERIES, units=2)
        yield layer(cls, SERIES, units=2, return_sequences=True, go_backwards=True, use_bias=False)
        rules = penalties("kernel", "recurrent")
        if cls is nn.SimpleRNN:
            del rules["activity_regularizer"]  # which it accepts in Keras, and then forgets
        yield layer(cls, SERIES, units=2, activation="relu", **rules)
        run = cls(2, return_sequences=True, name=name)
        yield masked(
            f"{name}(x, 2, return_sequences = true, mask = mask)",
            lambda x, mask, run=run: run(x, mask=mask > 0),
            x=SERIES, mask=[6],
        )  # fmt: skip
    yield layer(nn.LSTM, SERIES, units=2, activation=None, recurrent_activation="hard_sigmoid")
    yield layer(nn.GRU, SERIES, units=2, reset_after=False)
    yield written(
        "concatenate(lstm(x, 2, return_state = true, initial_state = [h, c]))",
        lambda x, h, c: nn.Concatenate()(nn.LSTM(2, return_state=True)(x, initial_state=[h, c])),
        x=SERIES, h=[2], c=[2],
    )  # fmt: skip
    for mode, cls in [("concat", nn.LSTM), ("sum", nn.GRU), ("mul", nn.SimpleRNN), ("ave", nn.GRU)]:
        inner = made(cls, units=2, return_sequences=mode != "sum")
        yield layer(nn.Bidirectional, SERIES, layer=inner, merge_mode=mode)
    backward = made(nn.GRU, units=3, go_backwards=True, return_sequences=True)
    backward.value.name = "backward_gru"
    forward = made(nn.LSTM, units=2, return_sequences=True)
    yield layer(nn.Bidirectional, SERIES, layer=forward, backward_layer=backward)
    yield masked(
        "bidirectional(x, gru(units = 2, return_sequences = true), mask = mask)",
        lambda x, mask: nn.Bidirectional(nn.GRU(2, return_sequences=True))(x, mask=mask > 0),
        x=SERIES, mask=[6],
    )  # fmt: skip
    yield written(
        "concatenate(bidirectional(x, lstm(units = 2, return_state = true)))",
        lambda x: nn.Concatenate()(nn.Bidirectional(nn.LSTM(2, return_state=True))(x)),
        x=SERIES,
    )


def attention():
    def heads(cls, shapes, call=None, pick="", **arguments):
        call = call or {}
        run = cls(**{key: plain(value) for key, value in arguments.items()})
        name = snake(cls.__name__).replace("grouped", "group")
        extra = {key: Both(None, key) for key in list(shapes)[2:]}

        def network(x, y, *rest):
            tensors = {k: v > 0 if "mask" in k else v for k, v in zip(extra, rest, strict=True)}
            result = run(x, y, **tensors, **call)
            return result[1] if pick else result

        body = call_text(name, "x", "y", **arguments, **extra, **call) + pick
        return Case(body, network, shapes, {k: (0, 5, 1) for k in extra if "mask" in k})

    cls, pair = nn.MultiHeadAttention, {"x": [4, 3], "y": [6, 2]}
    usual = {"num_heads": 2, "key_dim": 3}
    yield heads(cls, pair, **usual)
    yield heads(cls, pair, {"use_causal_mask": True}, **usual, value_dim=2, use_bias=False)
    yield heads(cls, pair, {"return_attention_scores": True}, "[1]", **usual)
    yield heads(cls, pair | {"key": [6, 4]}, **usual, output_shape=(2, 2))
    yield heads(cls, pair | {"attention_mask": [4, 6]}, **usual, kernel_regularizer="l2")
    yield heads(cls, pair | {"value_mask": [6]}, num_heads=1, key_dim=2)
    yield heads(cls, {"x": [2, 3, 2], "y": [3, 2, 2]}, **usual)
    along_first = Both((1,), "[0]")
    yield heads(cls, {"x": [3, 2, 2], "y": [4, 2, 2]}, **usual, attention_axes=along_first)
    grouped = {"head_dim": 2, "num_query_heads": 4, "num_key_value_heads": 2}
    yield heads(nn.GroupQueryAttention, pair | {"y": [6, 3]}, {"use_causal_mask": True}, **grouped)
    for cls, arguments in [
        (nn.Attention, {}),
        (nn.Attention, {"use_scale": True, "score_mode": "concat"}),
        (nn.AdditiveAttention, {}),
    ]:
        run = cls(**arguments, name=snake(cls.__name__))
        body = call_text(run.name, "[x, y, z]", **arguments, use_causal_mask=True)
        yield written(
            body, lambda *xs, run=run: run(list(xs), use_causal_mask=True),
            x=[4, 3], y=[4, 2], z=[4, 3],
        )  # fmt: skip


def images():
    def augmented(cls, **arguments):
        """A range of one value leaves nothing to chance. Keras has no gradient for these."""
        both = made(cls, "x", **arguments)

        def network(x):
            return nn.Dense(1)(both.value(x))

        return Case(both.text + " |> dense(1)", network, {"x": IMAGE}, has_gain=False)

    for mode in ["reflect", "constant", "nearest", "wrap"]:
        fill = {"fill_mode": mode, "fill_value": 0.5}
        yield augmented(nn.RandomRotation, factor=(0.1, 0.1), **fill)
        shift = {"height_factor": (0.33, 0.33), "width_factor": (-0.21, -0.21)}
        yield augmented(nn.RandomTranslation, **shift, **fill)
    yield augmented(nn.RandomRotation, factor=(-0.3, -0.3), interpolation="nearest")
    yield augmented(nn.RandomZoom, height_factor=(0.7, 0.7))
    yield augmented(nn.RandomZoom, height_factor=(-0.3, -0.3), width_factor=(0.2, 0.2))
    yield augmented(nn.RandomBrightness, factor=(0.1, 0.1), value_range=(-1, 1))
    yield layer(nn.CenterCrop, IMAGE, height=2, width=3)
    for interpolation in ["bilinear", "bicubic", "lanczos3"]:
        yield layer(nn.UpSampling2D, IMAGE, size=(2, 4), interpolation=interpolation)
    for interpolation in ["nearest", "bilinear", "lanczos5"]:
        yield layer(nn.Resizing, IMAGE, height=3, width=11, interpolation=interpolation)
    yield layer(nn.Resizing, IMAGE, height=2, width=4, antialias=True)


def scored(activation, target, units=4, shape=(2, 3), **keys):
    dense = made(nn.Dense, "x", units=units, activation=activation)
    sparse = target == (0, units, 1)
    ranges = {"target": target}
    return Case(dense.text, dense.value, {"x": list(shape)}, ranges, is_sparse=sparse, **keys)


def loss_cases():
    real, share, label = (-2, 2, 0), (0, 1, 0), (0, 4, 1)
    for activation, target, cls, arguments in [
        (None, real, losses.MeanSquaredError, {}),
        (None, real, losses.MeanAbsoluteError, {}),
        (None, (20, 30, 0), losses.MeanAbsolutePercentageError, {}),
        ("softplus", real, losses.MeanSquaredLogarithmicError, {}),
        (None, real, losses.Huber, {}),
        (None, real, losses.Huber, {"delta": 0.3}),
        (None, real, losses.LogCosh, {}),
        ("exponential", (0, 3, 1), losses.Poisson, {}),
        (None, real, losses.CosineSimilarity, {}),
        (None, real, losses.CosineSimilarity, {"axis": -2}),
        ("softmax", label, losses.SparseCategoricalCrossentropy, {}),
        ("sigmoid", label, losses.SparseCategoricalCrossentropy, {}),
        ("softplus", label, losses.SparseCategoricalCrossentropy, {}),
        (None, label, losses.SparseCategoricalCrossentropy, {"from_logits": True}),
        ("softmax", label, losses.SparseCategoricalCrossentropy, {"ignore_class": 1}),
        ("softmax", label, losses.SparseCategoricalCrossentropy, {"label_smoothing": 0.2}),
        ("softmax", DISTRIBUTION, losses.CategoricalCrossentropy, {}),
        ("softplus", share, losses.CategoricalCrossentropy, {"label_smoothing": 0.2}),
        (None, DISTRIBUTION, losses.CategoricalCrossentropy, {"from_logits": True}),
        ("softplus", share, losses.CategoricalCrossentropy, {"axis": -2}),
        ("softmax", share, losses.CategoricalFocalCrossentropy, {}),
        (None, share, losses.CategoricalFocalCrossentropy, {"from_logits": True, "gamma": 1.5}),
        ("softmax", share, losses.KLDivergence, {}),
        ("sigmoid", YES_OR_NO, losses.BinaryCrossentropy, {}),
        ("hard_sigmoid", YES_OR_NO, losses.BinaryCrossentropy, {"label_smoothing": 0.2}),
        (None, share, losses.BinaryCrossentropy, {"from_logits": True}),
        ("sigmoid", YES_OR_NO, losses.BinaryFocalCrossentropy, {}),
        (None, YES_OR_NO, losses.BinaryFocalCrossentropy,
         {"from_logits": True, "apply_class_balancing": True, "alpha": 0.4, "gamma": 1.5}),
        (None, YES_OR_NO, losses.Hinge, {}),
        (None, YES_OR_NO, losses.SquaredHinge, {}),
        (None, YES_OR_NO, losses.CategoricalHinge, {}),
        ("sigmoid", YES_OR_NO, losses.Dice, {}),
        ("sigmoid", YES_OR_NO, losses.Dice, {"axis": (-2, -1)}),
        ("sigmoid", YES_OR_NO, losses.Tversky, {"alpha": 0.3, "beta": 0.8}),
    ]:  # fmt: skip
        yield scored(activation, target, loss=made(cls, **arguments))


def metric_cases():
    def several(*rows):
        return [made(cls, **arguments, name=f"m{i}") for i, (cls, arguments) in enumerate(rows)]

    regression = several(
        (metrics.RootMeanSquaredError, {}),
        (metrics.R2Score, {}),
        (metrics.R2Score, {"class_aggregation": "variance_weighted_average"}),
    )
    yield scored(None, (-2, 2, 0), shape=[3], metrics=["mae", "mape", "msle", *regression])
    sparse = several(
        (metrics.SparseCategoricalAccuracy, {}), (metrics.SparseTopKCategoricalAccuracy, {"k": 2})
    )
    loss = "sparse_categorical_crossentropy"
    yield scored("softmax", (0, 4, 1), loss=loss, metrics=["accuracy", loss, *sparse])
    top = several((metrics.CategoricalAccuracy, {}), (metrics.TopKCategoricalAccuracy, {"k": 3}))
    yield scored("softmax", (0, 1, 0), metrics=["accuracy", *top])
    yield scored("sigmoid", YES_OR_NO, 1, metrics=["accuracy", "precision", "recall"])
    counts = several(
        (metrics.BinaryAccuracy, {"threshold": 0.4}),
        (metrics.Precision, {"thresholds": 0.45}),
        (metrics.Precision, {"top_k": 2}),
        (metrics.Recall, {"class_id": 1}),
        (metrics.Recall, {"top_k": 3, "thresholds": 0.4}),
        (metrics.AUC, {}),
        (metrics.AUC, {"curve": "PR", "num_thresholds": 20}),
        (metrics.F1Score, {}),
        (metrics.F1Score, {"average": "micro", "threshold": 0.5}),
        (metrics.FBetaScore, {"average": "weighted", "beta": 2.0, "threshold": 0.45}),
    )
    yield scored("sigmoid", YES_OR_NO, shape=[3], loss="binary_crossentropy", metrics=counts)
    overlap = Both(metrics.MeanIoU(4, name="mean_iou", sparse_y_pred=False), "mean_iou")
    yield scored("softmax", (0, 4, 1), loss=loss, metrics=[overlap])


def optimizer_cases():
    def trained(cls, **arguments):
        return scored("tanh", (-2, 2, 0), optimizer=made(cls, **arguments), epochs=5)

    names = "SGD Adam AdamW RMSprop Adagrad Adamax Nadam Lion Lamb Adafactor Ftrl"
    for name in names.split():
        yield trained(getattr(optimizers, name))
        yield trained(getattr(optimizers, name), learning_rate=0.05, weight_decay=0.2, clipnorm=0.1)
    fast = {"learning_rate": 0.05}
    moments = fast | {"beta_1": 0.7, "beta_2": 0.5}
    yield trained(optimizers.SGD, **fast, momentum=0.8, clipvalue=0.05)
    yield trained(optimizers.SGD, **fast, momentum=0.8, nesterov=True, global_clipnorm=0.2)
    yield trained(optimizers.Adam, **moments, epsilon=0.01, amsgrad=True)
    yield trained(optimizers.RMSprop, **fast, rho=0.7, momentum=0.5, epsilon=0.01, centered=True)
    yield trained(optimizers.Adagrad, **fast, initial_accumulator_value=0.01, epsilon=0.01)
    yield trained(optimizers.Adadelta, learning_rate=1.0)
    yield trained(optimizers.Adadelta, learning_rate=1.0, rho=0.7, epsilon=0.001)
    for cls in [optimizers.AdamW, optimizers.Adamax, optimizers.Nadam, optimizers.Lamb]:
        yield trained(cls, **moments, epsilon=0.01)
    yield trained(optimizers.Lion, **moments)
    yield trained(optimizers.Adafactor, learning_rate=0.5, beta_2_decay=-0.5, clip_threshold=0.5)
    yield trained(
        optimizers.Ftrl, **fast, learning_rate_power=-0.3, l1_regularization_strength=0.1,
        l2_regularization_strength=0.2, l2_shrinkage_regularization_strength=0.1, beta=0.1,
    )  # fmt: skip

    start = {"initial_learning_rate": 0.3}
    span = start | {"decay_steps": 4}
    for cls, arguments in [
        (schedules.ExponentialDecay, span | {"decay_rate": 0.5}),
        (schedules.ExponentialDecay, span | {"decay_rate": 0.5, "staircase": True}),
        (schedules.InverseTimeDecay, span | {"decay_rate": 2.0, "staircase": True}),
        (schedules.PiecewiseConstantDecay, {"boundaries": [2, 5], "values": [0.3, 0.1, 0.2]}),
        (schedules.PolynomialDecay, span),
        (schedules.PolynomialDecay, span | {"end_learning_rate": 0.1, "power": 2.0, "cycle": True}),
        (schedules.CosineDecay, span | {"alpha": 0.1}),
        (schedules.CosineDecay, span | {"warmup_target": 0.6, "warmup_steps": 3}),
        (schedules.CosineDecayRestarts, start | {"first_decay_steps": 2, "m_mul": 0.5}),
        (schedules.CosineDecayRestarts, start | {"first_decay_steps": 3, "t_mul": 1.0}),
    ]:
        yield trained(optimizers.SGD, learning_rate=made(cls, "step", **arguments))


def training():
    weights = {"keys": {"class_weight": [0.5, 1.0, 2.0, 4.0]}, "shape": [3]}
    yield scored("softmax", (0, 4, 1), loss="sparse_categorical_crossentropy", **weights)
    yield scored("softmax", DISTRIBUTION, loss="categorical_crossentropy", **weights)
    yield scored(
        "sigmoid", YES_OR_NO, 1, [3], loss="binary_crossentropy", keys={"class_weight": [1.0, 5.0]}
    )
    yield Case(
        '[dense(x, 2, name = "size"), dense(x, 1, "sigmoid", name = "sold")]',
        lambda x: [nn.Dense(2, name="size")(x), nn.Dense(1, "sigmoid", name="sold")(x)],
        {"x": [3]},
        {"sold": YES_OR_NO},
        loss=["mse", "binary_crossentropy"],
        metrics=[["mae"], ["accuracy"]],
        keys={"loss_weights": [0.5, 2.0]},
    )
    shared = nn.Dense(3, kernel_regularizer="l2", name="twin")
    body = 'twin = dense(units = 3, kernel_regularizer = l2, name = "twin")\n  twin(x) * twin(y)'
    yield written(body, lambda x, y: shared(x) * shared(y), x=[4], y=[4])
    yield layer(nn.Dense, [4], units=3, kernel_regularizer="l2", trainable=False)


def functions():
    def function(name, *operands, trains=True, shape=(3, 4), **arguments):
        """Keras runs on one example at a time. The operands are valid in both languages."""
        run = getattr(ops, name)

        def one(x):
            values = [eval(operand, {"x": x, "int": whole}) for operand in operands]
            return ops.cast(run(*values, **arguments), "float32")

        def whole(x):
            return ops.cast(x, "int32")

        lengths = tuple(one(ops.ones(shape) / 2).shape)
        network = nn.Lambda(lambda xs: ops.stack([one(x) for x in ops.unstack(xs)]), lengths)
        body = call_text(name, *operands, **arguments)
        optimizer = made(optimizers.SGD, learning_rate=0.02)
        inputs = {"x": list(shape)}
        return Case(body, network, inputs, optimizer=optimizer, trains=trains, has_gain=trains)

    smooth = "abs exp expm1 tanh erf sin cos sinh cosh arctan arcsinh square exp2 negative"
    for name in [*smooth.split(), "sum", "mean", "var", "std", "max", "min", "prod", "logsumexp"]:
        yield function(name, "x")
    for name in "sqrt rsqrt reciprocal log log2 log10 arccosh".split():
        yield function(name, "x + 3")
    for name in "tan arcsin arccos arctanh erfinv log1p".split():
        yield function(name, "x / 2")
    for name in "floor ceil trunc round sign argmax argmin argsort".split():
        yield function(name, "x * 5", trains=False)
    for name in "any all count_nonzero".split():
        yield function(name, "x > -0.5", axis=1, trains=False)
    for name in "maximum minimum logaddexp arctan2 outer".split():
        yield function(name, "x[0]", "x[1]")
    for name in "floor_divide mod".split():
        yield function(name, "x * 9", "-2.5", trains=False)
    for name in "prod var logsumexp norm".split():
        yield function(name, "x", axis=0, keepdims=True)
    for name in "cumsum cumprod sort diff flip normalize expand_dims".split():
        yield function(name, "x", axis=0)
    for mode in ["constant", "reflect", "symmetric"]:
        yield function("pad", "x", pad_width=[[2, 0], [1, 3]], mode=mode)
    yield function("round", "x * 5", decimals=1, trains=False)
    yield function("power", "x[0] + 3", "x[1]")
    yield function("clip", "x", "-0.3", "0.5")
    yield function("norm", "x", ord=1, axis=1)
    yield function("average", "x", axis=0, weights=[1.0, 2.0, 3.0])
    yield function("roll", "x", shift=[1, -1], axis=[0, 1])
    yield function("roll", "x", shift=5)
    yield function("repeat", "x", repeats=2, axis=0)
    yield function("tile", "x", repeats=[2, 1, 2])
    yield function("tril", "x", k=1)
    yield function("triu", "x", k=-1)
    yield function("diag", "x[0]")
    yield function("trace", "x[:, 1:]")
    yield function("stack", "[x, x * x]", axis=-1)
    yield function("moveaxis", "x", source=0, destination=-1, shape=(2, 3, 4))
    yield function("swapaxes", "x", axis1=0, axis2=2, shape=(2, 3, 4))
    yield function("slice", "x", "[1, 1]", "[2, 2]")
    yield function("dot", "x[:, :, :3]", "x", shape=(2, 3, 4))
    yield function("matmul", "x[:, :, :3]", "x[:1]", shape=(2, 3, 4))
    yield function("tensordot", "x", "x", axes=[[0, 2], [0, 2]], shape=(2, 3, 4))
    yield function("einsum", '"ab,cb,c->ca"', "x", "x", "x[:, 0]")
    yield function("one_hot", "int(x * 2 + 2)", num_classes=5, axis=0, trains=False)
    yield function("take", "x", "int(x[0] + 1.5)", axis=1)
    yield function("take_along_axis", "x", "int(x[:2] * 0.9 + 1.5)", axis=0)
    yield function("segment_sum", "x", "int(x[:, 0] > 0)", num_segments=2)


def conv_lstms():
    yield layer(nn.ConvLSTM1D, [4, 6, 2], filters=2, kernel_size=3, dilation_rate=2)
    yield layer(nn.ConvLSTM2D, [3, *IMAGE], filters=2, kernel_size=[2, 3], return_sequences=True)
    rules = penalties("kernel", "recurrent")
    del rules["activity_regularizer"]  # which Keras accepts here, and then forgets
    yield layer(nn.ConvLSTM2D, [3, *IMAGE], filters=1, kernel_size=3, strides=2, padding="same",
                go_backwards=True, return_sequences=True, **rules)  # fmt: skip
    yield layer(nn.ConvLSTM3D, [2, *VOLUME], filters=1, kernel_size=2, use_bias=False)
    run = nn.ConvLSTM1D(2, 2, name="conv_lstm1d")
    yield masked(
        "conv_lstm1d(x, 2, 2, mask = mask)",
        lambda x, mask: run(x, mask=mask > 0),
        x=[4, 3, 2], mask=[4],
    )  # fmt: skip


def optimizer_arguments():
    """Those that the compiler reads for every optimizer."""
    for cls, arguments in [
        (optimizers.Adam, {"use_ema": True}),
        (optimizers.SGD, {"momentum": 0.9, "use_ema": True, "ema_momentum": 0.6}),
        (optimizers.RMSprop, {"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 3}),
        (optimizers.Adam, {"gradient_accumulation_steps": 3}),
        (optimizers.Nadam, {"gradient_accumulation_steps": 2, "weight_decay": 0.5}),
        (optimizers.SGD, {"gradient_accumulation_steps": 3, "global_clipnorm": 0.1}),
        (
            optimizers.AdamW,
            {"gradient_accumulation_steps": 2, "use_ema": True, "ema_momentum": 0.7},
        ),
    ]:
        for rules in [{}, {"kernel_constraint": made(constraints.MaxNorm, max_value=0.4)}]:
            case = layer(nn.Dense, [3], units=2, **rules)
            case.optimizer, case.epochs = made(cls, learning_rate=0.05, **arguments), 5
            yield case


GROUPS = {
    "activations": activations, "attention": attention, "convolutions": convolutions,
    "functions": functions, "images": images, "layers": layers, "losses": loss_cases,
    "metrics": metric_cases, "optimizers": optimizer_cases, "recurrent": recurrent,
    "training": training, "conv_lstms": conv_lstms, "optimizer_arguments": optimizer_arguments,
}  # fmt: skip

if __name__ == "__main__":
    for group in sys.argv[1:] or GROUPS:
        text = f"# Written by record.py from Keras {keras.__version__}, for keras_test.c.\n"
        for number, case in enumerate(GROUPS[group](), 1):
            text += f"\n#### {number}\n{record(case)}"
            keras.backend.clear_session(free_memory=False)  # names start again without a number
        Path(__file__).with_name(f"{group}.cases").write_text(text)
