"""Files as another framework would write them: from docs/sharing.md, with `onnx.helper` alone."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INPUTS = 112 + 42 * 2
RANDOM = np.random.default_rng(0)
TO_LOGITS, TO_STATE = RANDOM.normal(size=(2, INPUTS, 26)).astype(np.float32) / 4
TO_VALUES = RANDOM.normal(size=(INPUTS + 12 * 2 + 2, 2)).astype(np.float32) / 4
START = RANDOM.normal(size=(1, 26)).astype(np.float32)


def model_of(nodes, inputs, outputs, weights, input_type=TensorProto.FLOAT, **metadata):
    graph = helper.make_graph(
        nodes,
        "by hand",
        [helper.make_tensor_value_info(name, input_type, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    stored = {"format": "Skyjo ONNX agent", "version": 1, "kind": "policy", "rules": {"num_players": 2}} | metadata
    helper.set_model_props(model, {"skyjo": json.dumps(stored)})
    return model


def linear(weights=TO_LOGITS, x="x", output="logits", batch="batch", **metadata):
    nodes = [helper.make_node("MatMul", [x, "w"], [output])]
    return model_of(nodes, {x: [batch, len(weights)]}, [output], {"w": weights}, **metadata)


def value(**metadata):
    return linear(TO_VALUES, output="values", kind="value", **metadata)


def recurrent(outputs=("logits", "next_state", "initial_state"), width=26):
    """Its logits add the state, which sums what the seat has seen."""
    nodes = [
        helper.make_node("Gemm", ["x", "w", "state"], ["logits"]),
        helper.make_node("Gemm", ["x", "u", "state"], ["next_state"]),
        helper.make_node("Identity", ["start"], ["initial_state"]),
    ]
    inputs = {"x": ["batch", INPUTS], "state": ["batch", width]}
    return model_of(nodes, inputs, outputs, {"w": TO_LOGITS, "u": TO_STATE, "start": START})


def saved(model, path):
    path.write_bytes(model.SerializeToString())  # onnx.save would write external data out
    return path
