"""Imports the models of layers.cases and some compiled ones, and sets them against Keras itself.

usage: compare.py TFCC [keras|tf_keras] [WORD...]

Words choose the sections whose headings hold one. Keras 3 runs on JAX unless KERAS_BACKEND says
otherwise, and sections that need another Keras or TensorFlow are passed over. On NumPy, which is
much the quickest, nothing trains.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
TFCC = Path(sys.argv[1]).resolve()
PACKAGE, *WORDS = sys.argv[2:] or ["keras"]
BACKEND = os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # each model runs only once
warnings.simplefilter("ignore")
keras = importlib.import_module(PACKAGE)
L = keras.layers
HAS_TENSORFLOW = PACKAGE == "tf_keras" or BACKEND == "tensorflow"
tf = importlib.import_module("tensorflow") if HAS_TENSORFLOW else None
AVAILABLE = {"any", "trains", "refused", PACKAGE} | ({"tensorflow"} if HAS_TENSORFLOW else set())
AVAILABLE |= set() if BACKEND == "numpy" else {"aliases"}  # NumPy copies where the others do not
(WAY_BACK,) = re.findall(
    r"```python\n(.*?)```", (HERE / "../../docs/importing.md").read_text(), re.S
)

ROWS = 6
random = np.random.default_rng(0)


def kernel(*shape):
    return random.normal(size=shape).astype("float32")


DATA = {
    "v": kernel(ROWS, 4),
    "w": kernel(ROWS, 4),
    "s": kernel(ROWS, 5, 3),
    "m": kernel(ROWS, 3, 3) / 2 + np.float32([[0, 2, 0], [2, 0, 0], [0, 0, 2]]),
    "n": random.integers(0, 6, (ROWS, 4), "int32"),
    "image": random.uniform(size=(ROWS, 6, 8, 3)).astype("float32"),
    "video": kernel(ROWS, 3, 4, 3, 2),
}


# ---- What the cases call ----


def chain(x, *layers):
    for layer in layers:
        x = layer(x)
    return x


def pooled(x):
    return L.GlobalAveragePooling1D()(x)


def attending(x):
    """Attention inside a nested model."""
    inner = keras.Input(x.shape[1:])
    return keras.Model(inner, L.MultiHeadAttention(1, 2)(inner, inner))(x)


def adapted(layer, values):
    layer.adapt(np.array(values))
    return layer


def node(op, tensors, constants=None, **attributes):
    """What tf.* made before TensorFlow 2.4."""
    from tensorflow.python.framework import op_def_library, op_def_registry
    from tf_keras.src.engine.base_layer import TensorFlowOpLayer

    definition = tf.compat.v1.NodeDef(op=op, name=f"{op}{keras.backend.get_uid(op)}")
    definition.input.extend("x" for _ in range(len(tensors) + len(constants or {})))
    for wanted in op_def_registry.get(op).attr:
        usual = tf.float32 if wanted.name == "T" else tf.int32 if wanted.name[0] == "T" else None
        if (value := attributes.get(wanted.name, usual)) is not None:
            definition.attr[wanted.name].CopyFrom(
                op_def_library.value_to_attr_value(value, wanted.type, wanted.name)
            )
    return TensorFlowOpLayer(definition.SerializeToString(), definition.name, constants)(tensors)


def flat(nest):
    return [x for part in nest for x in flat(part)] if isinstance(nest, list | tuple) else [nest]


def build(lines):
    """The model of these cases, and the case of each output."""
    words = re.sub(r"\w*masked\w*", "n", " ".join(lines))
    used = [name for name in DATA if re.search(rf"\b{name}\b", words)]
    rows = ROWS if re.search("stateful|rearrange", " ".join(lines)) else None
    inputs = {
        x: keras.Input(DATA[x].shape[1:], rows, dtype=str(DATA[x].dtype), name=x) for x in used
    }
    names = globals() | inputs | {"ops": getattr(keras, "ops", None)}
    names["FIRST"] = {"data_format": "channels_first"}
    if "n" in inputs:
        names["masked"] = L.Embedding(6, 3, mask_zero=True)(inputs["n"])
        names["other_masked"] = L.Embedding(6, 3, mask_zero=True)(inputs["n"] // 2)
        never_empty = L.Reshape((2, 2))(inputs["n"] // 3 + np.int32([[1, 0, 1, 0]]))
        names["masked_rows"] = L.Embedding(6, 3, mask_zero=True)(never_empty)
    outputs = [(x, line) for line in lines for x in flat(eval(line, names))]
    # A loss would otherwise leave the masked steps out.
    plain = [L.Reshape(x.shape[1:])(x) if "masked" in line else x for x, line in outputs]
    return keras.Model(list(inputs.values()), plain), [line for _, line in outputs]


# ---- Comparing ----


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def scatter_weights(model):
    for weight in model.weights:
        if re.search(
            "kernel|bias|gamma|beta|alpha|embeddings|moving_", getattr(weight, "name", "")
        ):
            low = 0.5 if re.search("variance|stddev|scale", weight.name) else -0.7
            weight.assign(random.uniform(low, 0.7, weight.shape).astype("float32"))


def translate(model, *files):
    if not files:
        model.save("net.keras")
    run(TFCC, "import", *(files or ["net.keras"]), "-o", "net.model")
    run(TFCC, "net.model", "--weights=net.safetensors", "--cpu=native", "--gpu=none")


def assert_predicts(model, inputs, cases, *flags):
    wanted = flat(model.predict_on_batch(inputs))
    run("./net", "predict", "--data=data.npz", "--to=out.npz", *flags)
    found, wrong = list(np.load("out.npz").values()), []
    for i, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-4, 2e-5, equal_nan=True):
            wrong.append(f"{cases[i]}, output {i - cases.index(cases[i])}:\n{ours[0]}\n{theirs[0]}")
    assert not wrong, "\n".join(wrong)


def assert_goes_back(model, weights):
    """A model without weights of its own gets them by the lines of the manual."""
    if PACKAGE == "keras":
        lines = {}
        exec(WAY_BACK.partition("\nmodel = ")[0], lines)
        copy = keras.saving.load_model("net.keras", compile=False)
        scatter_weights(copy)
        lines["load"](copy, lines["load_file"](weights))
        for ours, theirs in zip(copy.layers, model.layers, strict=True):
            # Those two keep a sum or a copy of their weights, and an estimate that no call needs.
            if not re.search("lora|renorm|vector_u", str(theirs.weights)):
                for a, b in zip(ours.get_weights(), theirs.get_weights(), strict=True):
                    np.testing.assert_allclose(a, b, 1e-4, 2e-5, err_msg=theirs.name)
        return copy


def assert_trains(model, inputs, targets, cases, steps=2):
    model.fit(inputs, targets, batch_size=ROWS, epochs=steps, shuffle=False, verbose=0)
    run("./net", "--data=data.npz", f"--epochs={steps}", "--out=run")
    assert_predicts(model, inputs, cases, "--out=run")
    assert_goes_back(model, "run/weights.safetensors")


def save_data(model, inputs, targets=()):
    """The targets go by the names that the model file gives its outputs."""
    last = re.findall(r"\n  \[([^\]]*)\]\n\}", Path("net.model").read_text())
    names = re.findall(r"\w+", last[-1]) if len(targets) > 1 else ["y"][: len(targets)]
    arrays = dict(zip([x.name for x in model.inputs], inputs, strict=True))
    np.savez("data.npz", **arrays, **dict(zip(names, targets, strict=True)))


def check_section(lines, trains):
    model, cases = build(lines)
    scatter_weights(model)
    inputs = [DATA[x.name] for x in model.inputs]
    if trains:  # each output gets a name of its own
        model = keras.Model(model.inputs, [L.Activation("linear")(x) for x in model.outputs])
        model.compile(keras.optimizers.SGD(0.05), ["mse"] * len(cases))
    targets = [kernel(ROWS, *x.shape[1:]) for x in model.outputs if trains]
    translate(model)
    save_data(model, inputs, targets)
    if trains:
        assert_trains(model, inputs, targets, cases)
    else:
        assert_predicts(model, inputs, cases)
        copy = assert_goes_back(model, "net.safetensors")
        if copy and copy.weights:
            assert_predicts(copy, inputs, cases)


def check_refusals(lines):
    model, _ = build(lines)
    model.save("net.keras")
    done = subprocess.run([TFCC, "import", "net.keras"], capture_output=True, text=True)
    assert done.returncode == 1 and os.listdir() == ["net.keras"]
    taken = [name for name in model.output_names if f"layer {name} (" not in done.stderr]
    assert not taken, taken


# ---- Compiled models ----

YES = random.integers(0, 2, (ROWS, 4)).astype("float32")
CLASSES = DATA["n"][:, 0] % 4


def heads():
    """`(activation, target, loss, metrics)` of each output."""
    losses, M = keras.losses, keras.metrics
    yield (
        "sigmoid",
        YES,
        losses.BinaryCrossentropy(reduction="sum"),
        [
            M.AUC(multi_label=True, num_labels=4, label_weights=[1, 2, 3, 4]),
            M.AUC(20, "PR", multi_label=True),
            M.AUC(10, "PR", "minoring", label_weights=[1, 2, 3, 4]),
            M.AUC(summation_method="majoring", thresholds=[0.6, 0.3]),
            M.TruePositives(0.4),
            M.TrueNegatives(),
            M.FalsePositives([0.3]),
            M.FalseNegatives(),
            M.PrecisionAtRecall(0.6),
            M.RecallAtPrecision(0.55, 50),
            M.SensitivityAtSpecificity(0.5, class_id=1),
            M.SpecificityAtSensitivity(0.7),
            M.BinaryIoU([1], 0.45),
        ],
    )
    yield (
        "softmax",
        np.eye(4, dtype="float32")[CLASSES],
        "KLD",
        [
            M.OneHotIoU(4, [0, 2]),
            M.OneHotMeanIoU(4, ignore_class=1),
        ],
    )
    yield (
        "relu6",
        0 * YES,
        "logcosh" if PACKAGE == "tf_keras" else "log_cosh",
        [
            M.Accuracy(),
            M.LogCoshError(),
            M.MeanIoU(7),
        ],
    )
    if PACKAGE == "tf_keras":
        yield "linear", DATA["w"], "mae", [M.MeanRelativeError([1.0, 2.0, 3.0, 4.0])]
        return
    yield (
        "linear",
        DATA["w"],
        losses.Huber(0.5, reduction="mean_with_sample_weight"),
        [
            M.PearsonCorrelation(),
            M.ConcordanceCorrelation(),
            M.R2Score(num_regressors=0 if BACKEND == "jax" else 2),  # which JAX cannot trace
        ],
    )
    yield "sigmoid", YES, "mse", [M.AUC(curve="PRGAIN")]
    yield (
        "softmax",
        CLASSES,
        losses.CategoricalGeneralizedCrossEntropy(0.7),
        [M.IoU(4, [1, 3], sparse_y_pred=False)],
    )
    focal = losses.SparseCategoricalFocalCrossentropy([0.1, 0.2, 0.3, 0.4], 1.5, True, 2)
    yield "linear", CLASSES, focal, []


def check_losses_and_metrics():
    activations, targets, losses, metrics = map(list, zip(*heads(), strict=True))
    x = keras.Input((4,), name="v")
    model = keras.Model(x, [L.Dense(4, f, name=f"y{i}")(x) for i, f in enumerate(activations)])
    scatter_weights(model)
    model.compile(keras.optimizers.SGD(0.05), losses, metrics=metrics)
    translate(model)
    save_data(model, [DATA["v"]], targets)
    ours = json.loads(run("./net", "evaluate", "--data=data.npz", "--json").splitlines()[-1])
    theirs = model.evaluate(DATA["v"], targets, verbose=0, return_dict=True)
    np.testing.assert_allclose(ours["loss"], theirs["loss"], 1e-5)
    for i, own in enumerate(metrics):
        found = {k: x for k, x in ours.items() if re.match(rf"y{i}_(?!loss)", k)}
        wanted = [float(metric.result()) for metric in own]
        np.testing.assert_allclose(list(found.values()), wanted, 1e-4, 1e-6, err_msg=str(found))
    assert_trains(model, DATA["v"], targets, list(map(str, losses)))


def check_ctc():
    model = keras.Sequential([keras.Input((5, 3), name="s"), L.Dense(4)])
    model.compile(keras.optimizers.SGD(0.05), keras.losses.CTC())
    labels = np.int32([[1, 1], [2, 3], [3, 0], [0, 0], [1, 2], [2, 2]])
    model.save("net.keras")
    run(TFCC, "import", "net.keras")
    source = Path("net.model")
    source.write_text(source.read_text().replace("train {", "train {\n  target = i32[2]"))
    run(TFCC, source, "--weights=net.safetensors", "--cpu=native", "--gpu=none")
    save_data(model, [DATA["s"]], [labels])
    assert_trains(model, DATA["s"], labels, ["CTC"])


def optimizers():
    rules, rate = keras.optimizers, keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)
    yield "any", lambda: rules.Adam(0.05, use_ema=True, ema_momentum=0.6, ema_overwrite_frequency=3)
    yield (
        "keras",
        lambda: rules.RMSprop(
            rate, gradient_accumulation_steps=2, use_ema=True, ema_momentum=0.5, loss_scale_factor=8
        ),
    )
    yield "keras", lambda: rules.Muon(0.05, adam_lr_ratio=0.5, weight_decay=0.1, momentum=0.8)
    yield "keras", lambda: rules.ScheduleFreeAdamW(0.05, warmup_steps=6, weight_decay=0.1)


def check_optimizer(optimizer):
    """It goes on from a saved state."""
    model = keras.Sequential(
        [keras.Input((4,), dtype="int32", name="n"), L.Embedding(6, 3), L.Dense(2)]
    )
    scatter_weights(model)
    model.compile(optimizer(), "mse")
    target = kernel(ROWS, 4, 2)
    model.fit(DATA["n"], target, batch_size=ROWS, epochs=4, verbose=0)
    translate(model)
    save_data(model, [DATA["n"]], [target])
    model = keras.saving.load_model("net.keras")
    assert_trains(model, DATA["n"], target, ["the output"], steps=4)


def checks():
    """`(heading, function, arguments...)`"""
    for section in (HERE / "layers.cases").read_text().split("\n\n")[1:]:
        heading, *lines = section.splitlines()
        if "refused]" in heading:
            yield heading, check_refusals, lines
        else:
            yield heading, check_section, lines, "trains]" in heading and BACKEND != "numpy"
    if BACKEND == "numpy":
        return
    yield "[any] losses and metrics", check_losses_and_metrics
    yield "[keras] CTC", check_ctc
    for needs, optimizer in optimizers():
        if needs in AVAILABLE:
            yield f"[{needs}] optimizer {type(optimizer()).__name__}", check_optimizer, optimizer


if __name__ == "__main__":
    failures = 0
    for heading, check, *arguments in checks():
        is_chosen = not WORDS or any(word in heading for word in WORDS)
        if is_chosen and set(heading[1 : heading.index("]")].split()) <= AVAILABLE:
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                try:
                    check(*arguments)
                    print(f"ok    {heading}", flush=True)
                except Exception as error:
                    failures += 1
                    print(f"FAIL  {heading}\n{error!s:.3000}", flush=True)
    sys.exit(failures > 0)
