"""What is done with an evaluator: expectimax, rollouts and control variates.

Each function takes many states at once. A compiled stage lists their afterstates, the evaluator values those, and
another stage reduces the values. Nothing here knows a network.
"""

from typing import Any

from skyjo_agents.support.imports import import_object


def __getattr__(name: str) -> Any:
    """`SearchAgent` is imported late, since it is built on this package."""
    if name != "SearchAgent":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_object("skyjo_agents.value.agent:SearchAgent")
