"""`skyjo export`."""

from pathlib import Path

import skyjo_agents
from skyjo_agents.support.terminal import printable


# Not `described_by` the Python function: importing that needs torch and onnx, which `--help` must not.
def export(agent: str, *, out: Path) -> None:
    """Write a model of yours as one ONNX file, which plays without torch.

    Args:
        agent: A model or a trainer with its weights, as `my_module:Net@runs/mine`.
        out: The file to write, whose name must end in .onnx. It may replace an earlier export, but no other file.
    """
    print(printable(f"Wrote {skyjo_agents.export(agent, out)}, which plays as {agent} does."))
