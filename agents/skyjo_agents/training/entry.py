"""`train`, which starts one run, or one for each of several seeds. The slowest kernels compile while torch loads."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from skyjo_agents import runs
from skyjo_agents.support.imports import extras_explained, import_object
from skyjo_agents.support.process import interruptible
from skyjo_agents.support.validation import validated
from skyjo_agents.training.keywords import SettingKeywords, show_keywords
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
    from skyjo_agents.training.experiment import Experiment
    from skyjo_agents.training.loop import TrainingResult
    from skyjo_agents.training.rank_zero import Callback


def checked_settings(given: Given) -> Settings:
    """Validate the settings. If an unknown name is a setting of a built-in trainer, the error says so."""
    try:
        return validated(Settings, given, "bad settings")
    except ValueError:
        unknown = given.keys() - {field.name for field in dataclasses.fields(Settings)}
        for algo, name in itertools.product(TRAINERS, unknown):
            if hasattr(import_object(TRAINERS[algo]).Settings, name):
                raise ValueError(f"bad settings: unknown name {name!r}; did you mean '{algo}.{name}'?") from None
        raise


@overload
def train(
    settings: Settings | Mapping[str, Any] | None = None,
    callback: "Callback | None" = None,
    *,
    progress: bool = True,
    seeds: None = None,
    **keywords: Unpack[SettingKeywords],
) -> "TrainingResult": ...
@overload
def train(
    settings: Settings | Mapping[str, Any] | None = None,
    callback: "Callback | None" = None,
    *,
    progress: bool = True,
    seeds: Sequence[int],
    **keywords: Unpack[SettingKeywords],
) -> "Experiment": ...
def train(  # noqa: D417 (`show_keywords` describes `seeds`, with the other settings)
    settings: Settings | Mapping[str, Any] | None = None,
    callback: "Callback | None" = None,
    *,
    progress: bool = True,
    seeds: Sequence[int] | None = None,
    **keywords: Unpack[SettingKeywords],
) -> "TrainingResult | Experiment":
    """Train an agent, and save its checkpoints and logs in the folder `out`.

    Every field of `Settings` and of `Rules` is a keyword. With `resume`, a setting that you leave out keeps the value
    that the run has stored. Ctrl-C and SIGTERM take effect after the run has been saved.

    Args:
        settings: A `Settings`, or a dict with the same names as the keywords. A keyword overrides it.
        callback: A function that is called with a `Report` about once a second. If it returns True, the run is saved
            and stops. If it returns a dict of numbers, they are logged.
        progress: Whether to show a progress bar on standard error.

    Returns:
        A `TrainingResult`; or, with `seeds`, an `Experiment` that holds one for each seed. It is also an `Experiment`
        if `settings` has the seeds, or if an experiment is resumed, although a type checker cannot know that.

    Raises:
        ValueError: If a setting is unknown, invalid or would have no effect; if `out` holds a run and `resume` is not
            set; if a setting contradicts the resumed run; or if training diverges.

    Example:
        >>> import skyjo_agents
        >>> result = skyjo_agents.train(out="run", algo="sarsa", rules="mini", steps=512, eval_every=0, progress=False)
        >>> result.finished, result.steps
        (True, 512)
        >>> agent = skyjo_agents.load(result.checkpoint)
    """
    named = {**keywords} if seeds is None else {**keywords, "seeds": seeds}
    given, objects = set_objects_aside(given_settings(settings or {}, named))
    wanted = checked_settings(given)
    with interruptible(), compiled_ahead(jobs_for(wanted)):
        # Imported only now, so that torch loads while the kernels compile.
        with extras_explained():
            from skyjo_agents.training.experiment import train_experiment
            from skyjo_agents.training.loop import train_run

        if wanted.seeds or (wanted.out / runs.EXPERIMENT).exists():
            return train_experiment(given, objects, callback, progress)
        return train_run(given, objects, callback, progress)


show_keywords(train)


def jobs_for(settings: Settings) -> dict[Any, Callable[[], None]]:
    """Return the numba functions to compile in the background, each with a function that triggers its compilation."""
    built_in_td = settings.algo == "td" and not settings.model
    return {runner._advance: play_a_match} | ({simd._evaluate: choose_a_move} if built_in_td else {})


def play_a_match() -> None:
    """Make numba compile the code that plays a match, replays it and computes its control variate, by one call each."""
    games = runner.Runner(Rules(), 1, ["greedy"], record=True)
    first = np.arange(1)
    games.start(first, 0, first, np.zeros((1, 2), int))
    games.run()
    games.match_log().replay(with_steps=True)
    unasked: Any = None  # stands for the evaluator, which is never called since there are no tables
    tables = np.zeros(0, TABLE)
    none = first[:0]
    reveal_values(unasked, tables, wanted(EVERY_SEAT, none), 2, none, none)
    for values in scored_values, deal_values:
        values(unasked, tables, wanted(EVERY_SEAT, none), 2)


def choose_a_move() -> None:
    """Make numba compile the value network's code, by calling it once."""
    ValueAgent.untrained().act(Position([[1, 2, *[HIDDEN] * 10]] * 2, [0, 0], discard=3).view(Rules()))
    FeatureEncoder(2, 1).encode(np.zeros(0, QUERY))
