"""`skyjo collect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import skyjo_agents
from skyjo_agents.cli.descriptions import described_by
from skyjo_agents.cli.measuring import Concurrency, Flags, measure
from skyjo_agents.datasets.collecting import Collection, Layout
from skyjo_agents.support.files import user_path
from skyjo_agents.support.imports import import_object
from skyjo_agents.support.terminal import printable
from skyjo_env.engine.observation import Observation
from skyjo_env.spaces import Reward


@dataclass(frozen=True)
class Written:
    """What `skyjo collect` wrote: the data set's folder, and its numbers of episodes and steps."""

    data: Path
    episodes: int
    steps: int


@described_by(skyjo_agents.collect)
def collect(
    agent: str,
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

    Flags:
        agent: The agent whose moves are recorded, named as for `skyjo evaluate`.
        out: A new or empty folder for the data set.
        layout: The data set's layout. "d3rlpy" stores plain observations, one for each action, as d3rlpy's `get_minari`
            needs.
    """

    def run(**shared: Any) -> Written:
        write_minari = import_object("skyjo_agents.datasets.minari_writer:write_minari")  # --help needs no extra
        shared |= {"reward": reward, "observation": observation, "concurrency": concurrency}
        collection = Collection.of(agent, against, matches, **shared)
        return Written(user_path(out) / "data", *write_minari(collection, user_path(out), layout, progress=True))

    measure(run, _show, flags, [agent, against])


def _show(written: Written) -> None:
    print(f"Wrote {written.episodes:,} episodes of {written.steps:,} steps in all. To read them:")
    print(printable(f"minari.MinariDataset({str(written.data)!r})"))
