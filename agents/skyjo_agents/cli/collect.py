"""`skyjo collect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skyjo_agents.cli.measuring import AgentName, Concurrency, Flags, measure
from skyjo_agents.datasets.collecting import Collection, Layout
from skyjo_agents.support.files import user_path
from skyjo_agents.support.imports import import_object
from skyjo_agents.support.terminal import printable
from skyjo_env.engine.observation import Observation
from skyjo_env.spaces import Reward


@dataclass(frozen=True)
class Written:
    data: Path
    episodes: int
    steps: int


def collect(
    agent: AgentName,
    *,
    out: Path,
    matches: int = 100,
    against: str | None = None,
    reward: Reward = "margin",
    observation: Observation = "full",
    layout: Layout = "minari",
    concurrency: Concurrency = 1,
    flags: Flags = Flags(),  # noqa: B008 (frozen)
) -> None:
    """Write an agent's games as a Minari data set, with an episode for each seat and match.

    Parameters
    ----------
    out
        A new or empty folder.
    matches
        How many to play.
    against
        An agent for the other seats, whose moves are left out. Default: the agent takes every seat.
    reward
        As in the environments.
    observation
        As in the environments.
    layout
        d3rlpy gives plain observations, one for each action, as its get_minari needs.
    """

    def run(**shared: Any) -> Written:
        write_minari = import_object("skyjo_agents.datasets.minari_writer:write_minari")  # --help needs no extra
        shared |= {"reward": reward, "observation": observation, "concurrency": concurrency}
        collection = Collection.of(agent, against, matches, **shared)
        return Written(user_path(out) / "data", *write_minari(collection, user_path(out), layout, progress=True))

    measure(run, show, flags, [agent, against])


def show(written: Written) -> None:
    print(f"Wrote {written.episodes:,} episodes of {written.steps:,} steps in all. To read them:")
    print(printable(f"minari.MinariDataset({str(written.data)!r})"))
