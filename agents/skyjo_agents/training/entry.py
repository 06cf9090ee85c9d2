"""`train`: one run, or one for each of several seeds."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skyjo_agents import runs
from skyjo_agents.support.imports import import_object
from skyjo_agents.support.process import interruptible
from skyjo_agents.support.validation import validated
from skyjo_agents.training.objects import set_objects_aside
from skyjo_agents.training.precompiling import jobs_for
from skyjo_agents.training.settings import Settings, given_settings
from skyjo_env.jit import compiled_ahead

if TYPE_CHECKING:
    from skyjo_agents.training.rank_zero import Callback


def train(
    settings: Settings | Mapping[str, Any] | None = None,
    callback: "Callback | None" = None,
    *,
    progress: bool = True,
    **named: Any,
) -> Any:
    """Train an agent into a run's folder, and return a `Result`; with `seeds`, an `Experiment` of such runs.

    Settings come as a `Settings`, a dict or keywords: `train(out="runs/a", algo="ppo", minutes=3, num_players=4)`.
    `callback` gets every `Report`, and stops its run by returning True. `progress` shows it on standard error.
    Ctrl-C and SIGTERM have their usual effect, once all is saved.
    """
    given, objects = set_objects_aside(given_settings(settings or {}, named))
    wanted = validated(Settings, given, "bad settings")
    several = wanted.seeds or (wanted.out / runs.EXPERIMENT).exists()
    with interruptible(), compiled_ahead(jobs_for(wanted)):
        # Imported only now, so that torch loads while the kernels compile.
        run = import_object("skyjo_agents.training." + ("experiment:train_experiment" if several else "loop:train_run"))
        return run(given, objects, callback, progress)
