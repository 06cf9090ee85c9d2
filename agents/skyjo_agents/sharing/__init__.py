"""Reading and playing ONNX agents, without torch or their author's code. docs/sharing.md defines the format."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before onnxruntime is imported, since its telemetry starts then
