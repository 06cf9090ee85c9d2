"""Search with a value function: expectimax, rollouts and control variates.

Each function takes many states at once. One compiled function lists their afterstates, an `Evaluator` values those in a
batch, and another compiled function reduces the values. This package knows only the `Evaluator` interface, and no
particular network.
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
