"""Fine-tunes timm's ResNet-18 as docs/procedures.md says. Usage: fine_tuning.py TFCC"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

PAGE = Path(__file__).resolve().parents[2] / "docs/procedures.md"
TFCC, SIDE = os.path.abspath(sys.argv[1]), 64
# What timm gives for texture("stripes", 0), at the classes 0, 100 and so on.
LOGITS = [-5.9535, -5.3454, -5.2214, -2.9865, -4.3711, -6.9831, -4.516, -5.9161, -8.1201, -3.7246]


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compile_for(classes):
    run(
        TFCC, "leaves.model", f"-Dside={SIDE}", f"-Dclasses={classes}", "--cpu=native", "--gpu=none"
    )


def texture(kind, number):
    """Of any angle, scale and colour, so that no single pixel tells the kind."""
    angle, scale, phase, *colour = (number + 1) * np.sqrt([2, 3, 5, 7, 11, 13]) % 1
    y, x = np.mgrid[:SIDE, :SIDE] * (0.4 + 0.4 * scale) + 6 * phase
    u, v = (
        x * np.cos(3 * angle) + y * np.sin(3 * angle),
        y * np.cos(3 * angle) - x * np.sin(3 * angle),
    )
    level = {
        "stripes": np.sin(u) > 0,
        "checks": np.sin(u) * np.sin(v) > 0,
        "dots": np.sin(u) + np.sin(v) > 1.2,
    }
    return Image.fromarray(
        (level[kind][..., None] * (100 + 155 * np.array(colour))).astype("uint8")
    )


def check_it_is_the_same_network():
    compile_for(1000)
    Path("one").mkdir()
    texture("stripes", 0).save("one/0.png")
    run("./leaves", "predict", "--weights=resnet18.safetensors", "--data=one", "--to=logits.npy")
    np.testing.assert_allclose(np.load("logits.npy")[0, ::100], LOGITS, atol=2e-3)


def changed_since_imagenet(folder):
    first, last = load_file("resnet18.safetensors"), load_file(f"{folder}/weights.safetensors")
    return {name for name in first if not np.array_equal(first[name], last[name])}


def check_both_stages():
    for kind in ["stripes", "checks", "dots"]:
        Path("photos", kind).mkdir(parents=True)
        for number in range(50):
            texture(kind, number).save(f"photos/{kind}/{number}.png")
    compile_for(3)
    train = ["./leaves", "--json", "--data=photos", "--out=run", "--batch-size=16"]
    train += ["--weights=resnet18.safetensors", "--skip-weights=head"]
    run(*train, "--epochs=all=0")
    assert changed_since_imagenet("run") == {"head/kernel", "head/bias"}
    assert Path("run/checkpoint.safetensors").stat().st_size < 46e6, "the body has no Adam state"

    events = map(json.loads, run(*train, "--epochs=all=2").splitlines())
    epochs = [event for event in events if event["event"] == "epoch"]
    assert [(event["epoch"], event["stage"]) for event in epochs] == [(6, "all"), (7, "all")]
    changed = changed_since_imagenet("run")
    assert {"conv1/kernel", "bn1/gamma"} <= changed and not any("moving" in n for n in changed)
    print("ResNet-18, fine-tuned: val_accuracy", epochs[-1]["val_accuracy"])
    assert epochs[-1]["val_accuracy"] >= 0.75, "guessing gives a third"


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["TFCC_PICTURE_CACHE"] = "none"
    for name in ["get_resnet18.py", "leaves.model"]:
        Path(name).write_text(re.search(rf"\n(# {name}\n.*?)```", PAGE.read_text(), re.DOTALL)[1])
    try:
        from huggingface_hub import hf_hub_download

        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        print(f"Skipped, since timm/resnet18.a1_in1k cannot be had here: {error}")
        sys.exit()
    run(sys.executable, "get_resnet18.py")
    check_it_is_the_same_network()
    check_both_stages()
