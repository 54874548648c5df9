"""Starting ONNX Runtime on an exported graph, or on a few operators with their constants."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

OPSET = 20

# An operator's type, its inputs, its output and its attributes. The graph's input is "x", and its output "y".
Node = tuple[str, Sequence[str], str, Mapping[str, Any]]


def cpu_session(graph: bytes, constants: Mapping[str, np.ndarray] | None = None) -> Any:
    """Each call uses one core: giving every core work of its own beats every way of sharing one piece out."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read at import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = not constants  # Each of many small graphs would keep its own largest result.
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(value) for value in (constants or {}).values()]
    if constants:
        options.add_external_initializers(list(constants), values)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def compiled(
    nodes: Sequence[Node], constants: Mapping[str, Any], example: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """The nodes as a function of an array of the example's type and rank. The constants are laid out once for speed."""
    from onnx import TensorProto, helper

    arrays = {name: np.require(value, requirements="C") for name, value in constants.items()}
    # The graph only describes its constants, since writing them into it would copy each one four times.
    described = [
        TensorProto(
            name=name,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": name}],
        )
        for name, array in arrays.items()
    ]
    graph = helper.make_graph(
        [helper.make_node(kind, inputs, [output], **attributes) for kind, inputs, output, attributes in nodes],
        "compiled",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(example.dtype), [None] * example.ndim)],
        [helper.make_empty_tensor_value_info("y")],
        described,
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    session = cpu_session(model.SerializeToString(), arrays)
    return lambda x: session.run(None, {"x": x})[0]
