"""`train`: one run, or one for each of several seeds. Its slowest kernels compile while torch loads."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from skyjo_agents import runs
from skyjo_agents.support.imports import import_object
from skyjo_agents.support.process import interruptible
from skyjo_agents.support.validation import validated
from skyjo_agents.training.settings import TRAINERS, Given, Settings, given_settings, set_objects_aside
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators import simd
from skyjo_agents.value.evaluators.queue import EVERY_SEAT, QUERY
from skyjo_agents.value.features.encoders import FeatureEncoder
from skyjo_agents.value.search.values import deal_values, reveal_values, scored_values, wanted
from skyjo_env import HIDDEN, Position, Rules, runner
from skyjo_env.engine.state import TABLE
from skyjo_env.jit import compiled_ahead

if TYPE_CHECKING:
    from skyjo_agents.training.rank_zero import Callback


def checked_settings(given: Given) -> Settings:
    try:
        return validated(Settings, given, "bad settings")
    except ValueError:
        unknown = given.keys() - {field.name for field in dataclasses.fields(Settings)}
        for algo, name in itertools.product(TRAINERS, unknown):
            if hasattr(import_object(TRAINERS[algo]).Settings, name):
                raise ValueError(f"bad settings: unknown name {name!r}; did you mean '{algo}.{name}'?") from None
        raise


def train(
    settings: Settings | Mapping[str, Any] | None = None,
    callback: "Callback | None" = None,
    *,
    progress: bool = True,
    **named: Any,
) -> Any:
    """Train an agent into a run's folder, and return a `TrainingResult`; with `seeds`, an `Experiment` of such runs.

    Settings come as a `Settings`, a dict or keywords: `train(out="runs/a", algo="ppo", minutes=3, num_players=4)`.
    `callback` gets every `Report`, and stops its run by returning True. `progress` shows it on standard error.
    Ctrl-C and SIGTERM have their usual effect, once all is saved.
    """
    given, objects = set_objects_aside(given_settings(settings or {}, named))
    wanted = checked_settings(given)
    several = wanted.seeds or (wanted.out / runs.EXPERIMENT).exists()
    with interruptible(), compiled_ahead(jobs_for(wanted)):
        # Imported only now, so that torch loads while the kernels compile.
        run = import_object("skyjo_agents.training." + ("experiment:train_experiment" if several else "loop:train_run"))
        return run(given, objects, callback, progress)


def jobs_for(settings: Settings) -> dict[Any, Callable[[], None]]:
    """The kernels that take longest to compile, in jobs of about equal length, as `compiled_ahead` takes them."""
    built_in_td = settings.algo == "td" and not settings.model
    return {runner._advance: play_a_match} | ({simd._evaluate: choose_a_move} if built_in_td else {})


def play_a_match() -> None:
    games, first = runner.Runner(Rules(), 1, ["greedy"], record=True), np.arange(1)
    games.start(first, 0, first, np.zeros((1, 2), int))
    games.run()
    games.match_log().replay(with_steps=True)
    unasked: Any = None  # the evaluator, since there are no tables to value
    tables, none = np.zeros(0, TABLE), first[:0]
    reveal_values(unasked, tables, wanted(EVERY_SEAT, none), 2, none, none)
    for values in scored_values, deal_values:
        values(unasked, tables, wanted(EVERY_SEAT, none), 2)


def choose_a_move() -> None:
    ValueAgent.untrained().act(Position([[1, 2, *[HIDDEN] * 10]] * 2, [0, 0], discard=3).view(Rules()))
    FeatureEncoder(2, 1).encode(np.zeros(0, QUERY))
