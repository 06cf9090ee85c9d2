"""Converting the settings and states of earlier format versions to the current ones."""

from typing import Any

State = dict[str, Any]


def migrated_run(stored: Any, version: int) -> Any:
    """Return a run's stored settings as the current version has them."""
    stored = _with_algo_args(stored)
    return _as_before_0_6(stored) if version < 6 else stored


def migrated_experiment(stored: Any, version: int) -> Any:
    """Return an experiment's stored settings as the current version has them."""
    stored = _with_algo_args(stored)
    if version < 4 and ":" in str(stored.get("algo")) and stored.get("observation") == "full":
        stored["observation"] = None  # "full" was recorded for any trainer, and a new seed might refuse it
    return _as_before_0_6(stored) if version < 4 else stored


def _as_before_0_6(stored: Any) -> Any:
    return _with_old_ppo_defaults(_with_old_td_defaults(stored))


def _with_old_ppo_defaults(stored: Any) -> Any:
    """Return a PPO run's stored settings with the defaults from before release 0.6 written in explicitly.

    An old run then resumes as it began, although the defaults have changed. Other runs' settings are left as they are.
    """
    own = stored.get("algo_args") if isinstance(stored, dict) else None
    if not (isinstance(own, dict) and {"pool_share", "gae_lambda", "network"} <= own.keys()):
        return stored
    if (stored.get("model") or own.get("init")) and (own["network"], own.get("width")) == ("symmetric", 96):
        own = own | {"network": None, "width": None}  # these had no effect, and would now be refused
    if own.get("entropy_bonus") is None:
        own = own | {"entropy_bonus": 0.15 if stored.get("rules", {}).get("max_rounds") == 1 else 0.04}
    return stored | {"algo_args": {"move_cost": 0.005} | own}


def _with_old_td_defaults(stored: Any) -> Any:
    """Return a TD run's stored settings with the defaults from before release 0.6 written in explicitly.

    An old run then resumes as it began, although the defaults have changed. Other runs' settings are left as they are.
    """
    own = stored.get("algo_args") if isinstance(stored, dict) else None
    if not (isinstance(own, dict) and {"column_width", "trace", "positions"} <= own.keys()):
        return stored
    own = {"lead_prior": 0.0, "margin_turns": 200_000, "gated": False} | own
    if stored.get("model"):  # these had no effect on a user's model, which refuses any but the defaults
        own = {name: value for name, value in own.items() if name not in ("width", "gated")}
    else:
        own["inputs"] = own.get("inputs") or "match"
    return stored | {"algo_args": own}


def _with_algo_args(stored: Any) -> Any:
    """Convert settings from before version 5, which stored `algo_args` under the trainer's name."""
    is_old = isinstance(stored, dict) and "algo_args" not in stored
    if not (is_old and isinstance(stored.get(str(stored.get("algo"))), dict)):
        return stored
    implied = {"ppo": {"optimizer": "adam"}, "sb3": {"optimizer": "adam", "network": "mlp"}}.get(stored["algo"], {})
    own = implied | stored.pop(stored["algo"])
    return stored | {"algo_args": own, "eval_against": stored.get("eval_against") or ["greedy"]}


def migrated_state(old: State, algo: str, new: State) -> State:
    """Convert a trainer's saved state, `old`, from before format version 4 to the current format.

    `new` is the state of a newly built trainer, and supplies whatever `old` lacks. The matches that were in progress
    are dropped, so each game starts a new match.
    """
    if algo == "ppo" and "weights" in old:  # before version 3, its layers were [inputs, outputs]
        moments = {index: _transposed(each) for index, each in old["optimizer"]["state"].items()}
        old |= {"module": _transposed(old["weights"]), "pool": list(map(_transposed, old["pool"]))}
        old |= {"optimizer": {"state": moments}, "games": old["batch"]}
    moments = _joined_moments(old) if "optimizers" in old else old["optimizer"]["state"]
    new["optimizer"]["state"] = {int(index): values for index, values in moments.items()}
    new |= {name: old[name] for name in ("generator", "turns", "updates", "states", "memory") if name in old}
    if algo == "td":
        new["games"] |= {"layout": "earlier", "generators": old["generators"]}
    else:
        games = "batch" if algo == "ppo" else "games"
        new[games] |= {"layout": "earlier", "matches": old["games"]["matches"]}
        league = old.get("league") or {"snapshots": old.get("pool", []), "updates": old.get("updates", 0)}
        prefix = "policy." if algo == "sb3" else ""
        new["updates"] = league["updates"]
        selves = [{prefix + name: tensor for name, tensor in each.items()} for each in league["snapshots"]]
        if selves and "league" in new:
            new["league"]["selves"] = {number: (weights, {}) for number, weights in enumerate(selves)}
    return {"module": old["policy" if algo == "sb3" else "module"], "trainer": new}


def _joined_moments(old: State) -> dict[int, State]:
    """Merge the states of the two optimisers that `td` had before version 3: Adam, and SOAP for the matrices."""
    split = len(old["optimizers"]) > 1
    moments: dict[int, State] = {}
    for is_soap, saved in enumerate(old["optimizers"]):
        own = [index for index, each in enumerate(old["module"].values()) if (split and each.ndim == 2) == is_soap]
        moments |= {own[int(index)]: values for index, values in saved["state"].items()}
    return moments


def _transposed(tensors: dict[str, Any]) -> dict[str, Any]:
    return {name: tensor.t().contiguous() for name, tensor in tensors.items()}
