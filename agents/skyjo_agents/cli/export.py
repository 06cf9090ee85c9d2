"""`skyjo export`."""

from pathlib import Path

import skyjo_agents
from skyjo_agents.support.terminal import printable


def export(agent: str, *, out: Path) -> None:
    """Write a model of yours as one ONNX file, which plays without torch.

    Parameters
    ----------
    agent
        A model or a trainer with its weights: my_module:Net@runs/mine.
    out
        FILE.onnx, which is then the agent's name. An earlier export is replaced, and no other file.
    """
    print(printable(f"Wrote {skyjo_agents.export(agent, out)}, which plays as {agent} does."))
