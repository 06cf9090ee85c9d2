"""The environment that Minari recovers for a data set whose opponent was no bot. Stored data sets name this module."""

from typing import Any, NoReturn

from skyjo_agents.loading import is_built_in, load
from skyjo_env.envs.single import SingleEnv


def environment(opponents: Any = None, **options: Any) -> SingleEnv:
    """Return `Skyjo-v0` against these opponents, which may be any built-in agent's name.

    Without opponents it has its spaces, and refuses to play. Libraries recover an environment just to read those.
    """
    if opponents is None:
        opponents = _Unnamed()
    elif isinstance(opponents, str) and is_built_in(opponents):  # any other name could choose code
        opponents = load(opponents)
    return SingleEnv(opponents=opponents, **options)


class _Unnamed:
    name = "the data set's opponent"
    thread_safe = True

    def act(self, _: object) -> NoReturn:
        raise ValueError("a data set names only built-in agents: choose one with recover_environment(opponents=...)")

    reset = act
