"""Starting ONNX Runtime on a graph."""

import os
from typing import Any


def cpu_session(graph: bytes) -> Any:
    """Each call uses one core: giving every core work of its own beats every way of sharing one piece out."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read at import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
