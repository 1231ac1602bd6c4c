"""ONNX Runtime with all graph optimisations, and its input and output bound ahead."""

import os
from collections.abc import Callable
from math import prod

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from workloads import NETWORKS, Conv, Dense, Network, Pool

from peers import Calls, Options


def build(network: Network, shape: tuple[int, ...]) -> bytes:
    nodes: list[object] = []
    weights: list[object] = []

    def add(operator: str, *weight_shapes: tuple[int, ...], **attributes: object) -> None:
        inputs = [f"value{len(nodes)}"]
        for weight_shape in weight_shapes:
            inputs.append(f"weight{len(weights)}")
            values = np.random.default_rng(0).normal(0, 0.05, weight_shape).astype(np.float32)
            weights.append(numpy_helper.from_array(values, inputs[-1]))
        nodes.append(helper.make_node(operator, inputs, [f"value{len(nodes) + 1}"], **attributes))

    for layer, before, after in network.walk():
        if isinstance(layer, Dense):
            if len(before) > 1:
                add("Flatten")
            add("Gemm", (prod(before), layer.units), after)
            if layer.relu:
                add("Relu")
        elif isinstance(layer, Conv):
            add("Conv", (layer.filters, before[2], 3, 3), after[2:], pads=[int(layer.same)] * 4)
            add("Relu")
        elif isinstance(layer, Pool):
            add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    first = helper.make_tensor_value_info("value0", TensorProto.FLOAT, shape)
    last = helper.make_tensor_value_info(f"value{len(nodes)}", TensorProto.FLOAT, (shape[0], 10))
    graph = helper.make_graph(nodes, "network", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def calls_of(model: bytes | str, inputs: dict[str, np.ndarray]) -> Calls:
    def call_on(threads: int) -> Callable[[], object]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        binding = session.io_binding()
        for name, values in inputs.items():
            binding.bind_cpu_input(name, values)
        binding.bind_output(session.get_outputs()[0].name)
        return lambda: session.run_with_iobinding(binding)

    return [call_on(1), call_on(len(os.sched_getaffinity(0)))]


def predict(_: Options, name: str, batch: str) -> Calls:
    """On floats, so that it does not pay for converting the bytes."""
    with np.load(batch) as arrays:
        x = arrays["image"].reshape(-1, *NETWORKS[name].shape)
    x = np.ascontiguousarray(np.moveaxis(x, -1, 1) * NETWORKS[name].scale, np.float32)
    return calls_of(build(NETWORKS[name], x.shape), {"value0": x})


def pretrained(_: Options, stem: str, rows: str) -> Calls:
    with np.load(f"{stem}.npz") as arrays:
        return calls_of(f"{stem}.onnx", {name: arrays[name][: int(rows)] for name in arrays})
