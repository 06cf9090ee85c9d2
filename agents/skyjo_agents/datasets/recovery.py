"""The environment that Minari recovers for a data set whose opponent was not a scripted bot.

Stored data sets name this module, so it must not move.
"""

from typing import Any, NoReturn

from skyjo_agents.loading import is_built_in, load
from skyjo_env.envs.single import SingleEnv


def environment(opponents: Any = None, **options: Any) -> SingleEnv:
    """Return `Skyjo-v0` against these opponents, which may be given as any built-in agent's name.

    Without opponents, the environment has its spaces but refuses to play. That is enough for the libraries that recover
    an environment only to read its spaces.
    """
    if opponents is None:
        opponents = _Unnamed()
    elif isinstance(opponents, str) and is_built_in(opponents):  # any other name could choose code
        opponents = load(opponents)
    return SingleEnv(opponents=opponents, **options)


class _Unnamed:
    """A placeholder opponent for a data set's environment, when the real opponent is not a built-in agent.

    A data set stores only built-in agents' names. The placeholder raises ValueError as soon as it is asked to play.
    """

    name = "the data set's opponent"
    thread_safe = True

    def act(self, _: object) -> NoReturn:
        raise ValueError("a data set names only built-in agents: choose one with recover_environment(opponents=...)")

    reset = act
