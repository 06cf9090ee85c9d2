"""Reading and playing ONNX files, which need neither torch nor their author's code. docs/sharing.md is the contract."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or onnxruntime reports to its makers, from its import on
