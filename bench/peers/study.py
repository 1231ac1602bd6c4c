"""python -m peers.study PEER TRIALS FIRST END [WIDTH]: trains those rows of a trials.csv.

The network is that of models/tabular.model, on the five folds of table.npz. The answer is one line
of JSON: the best mean validation loss, and the seconds that importing and compiling once took.
"""

import csv
import json
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

FOLDS, EPOCHS, BATCH, WIDTHS = 5, 20, 32, (20, 64, 64, 1)
STARTED = time.perf_counter()

Settings = list[tuple[float, float]]  # the learning rate and the dropout rate


def folds() -> Iterator[tuple[Any, Any, Any, Any]]:
    """The training and the validation rows, both scaled by the first."""
    table = np.load("table.npz")
    x, y = table["x_train"], table["y_train"]
    fold_of = np.random.default_rng(0).permutation(len(x)) % FOLDS
    for fold in range(FOLDS):
        held = fold_of == fold
        scaled = (x - x[~held].mean(0)) / x[~held].std(0)
        yield scaled[~held], y[~held], scaled[held], y[held]


def with_keras(settings: Settings) -> tuple[float, float]:
    """Each fit traces its model anew, as it does in any Optuna or KerasTuner study."""
    import keras
    import optuna

    def fit(lr: float, rate: float, x: Any, y: Any, *validation: Any) -> float:
        layers = keras.layers
        hidden = [layers.Dense(width, activation="relu") for width in WIDTHS[1:-1]]
        model = keras.Sequential([hidden[0], layers.Dropout(rate), hidden[1], layers.Dense(1)])
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(lr), loss, steps_per_execution=len(x) // BATCH)
        history = model.fit(x, y, BATCH, EPOCHS, verbose=0, validation_data=validation)
        return float(history.history["val_loss"][-1])

    def objective(trial: Any) -> float:
        lr = trial.suggest_float("lr", 1e-4, 1e-1, log=True)
        rate = trial.suggest_float("rate", 0, 0.5)
        return float(np.mean([fit(lr, rate, *fold) for fold in folds()]))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for lr, rate in settings:
        study.enqueue_trial({"lr": lr, "rate": rate})
    set_up = time.perf_counter() - STARTED
    study.optimize(objective, n_trials=len(settings))
    return study.best_value, set_up


def with_jax(settings: Settings, width: int) -> tuple[float, float]:
    """One compiled call trains all folds of `width` trials, under vmap, through all epochs."""
    import jax
    import jax.numpy as jnp

    def loss_of(params: Any, x: Any, y: Any, kept: Any) -> Any:
        (w1, b1), (w2, b2), (w3, b3) = params
        logits = jax.nn.relu((jax.nn.relu(x @ w1 + b1) * kept) @ w2 + b2) @ w3 + b3
        return jnp.mean(jax.nn.softplus(logits) - logits * y)

    def run(lr: Any, rate: Any, x: Any, y: Any, held_x: Any, held_y: Any) -> Any:
        def step(state: Any, batch: Any) -> tuple[Any, Any]:
            params, m, v, t = state
            rows, key = batch
            kept = (jax.random.uniform(key, (BATCH, WIDTHS[1])) >= rate) / (1 - rate)
            loss, g = jax.value_and_grad(loss_of)(params, x[rows], y[rows], kept)
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
            size = lr * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            params = jax.tree.map(lambda p, m, v: p - size * m / (jnp.sqrt(v) + 1e-7), params, m, v)
            return (params, m, v, t + 1), loss

        def epoch(state: Any, key: Any) -> tuple[Any, Any]:
            order = jax.random.permutation(key, len(x)).reshape(-1, BATCH)
            state, _ = jax.lax.scan(step, state, (order, jax.random.split(key, len(order))))
            return state, loss_of(state[0], held_x, held_y, 1)

        glorot = jax.nn.initializers.glorot_uniform()
        params = [
            (glorot(jax.random.key(layer), shape), jnp.zeros(shape[1]))
            for layer, shape in enumerate(pairwise(WIDTHS))
        ]
        zeros = jax.tree.map(jnp.zeros_like, params)
        keys = jax.random.split(jax.random.key(len(WIDTHS)), EPOCHS)
        return jax.lax.scan(epoch, (params, zeros, zeros, 1.0), keys)[1]

    data = [jnp.stack(part) for part in zip(*folds(), strict=True)]
    over_folds = jax.vmap(run, (None, None, 0, 0, 0, 0))
    over_trials = jax.jit(jax.vmap(over_folds, (0, 0, None, None, None, None)))
    groups = np.array(settings, np.float32).reshape(-1, width, 2)
    compiled = over_trials.lower(*groups[0].T, *data).compile()
    set_up = time.perf_counter() - STARTED
    curves = np.concatenate([compiled(*group.T, *data) for group in groups])
    return float(np.nanmin(curves[:, :, -1].mean(1))), set_up


def main() -> None:
    peer, table, first, end, *width = sys.argv[1:]
    with Path(table).open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["trial"]))
    settings = [(float(row["lr"]), float(row["rate"])) for row in rows[int(first) : int(end)]]
    best, set_up = with_jax(settings, int(width[0])) if peer == "jax" else with_keras(settings)
    print(json.dumps({"best": best, "set_up": set_up}))


main()
