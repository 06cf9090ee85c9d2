"""Search with an evaluator: expectimax, rollouts and control variates.

Each function takes many states at once. A compiled stage lists their afterstates, the evaluator values those, and
another kernel reduces the values. This package knows only the `Evaluator` interface, and no particular network.
"""

from typing import TYPE_CHECKING, Any

from skyjo_agents.support.imports import import_object

if TYPE_CHECKING:
    from skyjo_agents.value.agent import SearchAgent

__all__ = ["SearchAgent"]


def __getattr__(name: str) -> Any:
    """Import `SearchAgent` on first use, since its module imports this package."""
    if name != "SearchAgent":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_object("skyjo_agents.value.agent:SearchAgent")
