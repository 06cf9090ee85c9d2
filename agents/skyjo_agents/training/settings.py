"""The settings of a training run, from Python, flags or a file. This module needs no torch."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from skyjo_agents.checkpoint import Checkpoint, is_trainer
from skyjo_agents.loading import import_code, names_code, split_address
from skyjo_agents.support.files import read_toml, user_path
from skyjo_agents.support.imports import import_object, import_users
from skyjo_agents.support.process import MAX_WORKERS
from skyjo_agents.support.validation import Address, Keywords, did_you_mean, validated
from skyjo_agents.training.arguments import completed_arguments, default_arguments
from skyjo_env import Pool, Rules
from skyjo_env.agent import name_of
from skyjo_env.bots import is_plain_bot
from skyjo_env.engine.observation import Observation
from skyjo_env.generators import torch_types

TRAINERS = {
    "td": "skyjo_agents.training.td.trainer:TD",
    "sarsa": "skyjo_agents.training.sarsa:Sarsa",
    "ppo": "skyjo_agents.training.ppo:PPO",
    "sb3": "skyjo_agents.training.sb3:SB3",
}
DEFAULT_MINUTES = 1.0
BUDGETS = ("minutes", "steps", "actions")
# These do not change what is being learnt, so a resumed run may set them anew.
CHANGEABLE = {"out", "resume", "workers", "device", "report_seconds", "save_seconds", "keep", *BUDGETS}
CHANGEABLE |= {"seeds", "eval_every", "eval_against", "eval_matches"}
OBJECT_PREFIX = "<object> "  # starts the name of an agent that the caller passed in as an object

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Given = dict[str, Any]
"""The settings that the user gave explicitly, without defaults, nested like `Settings`."""
Objects = Mapping[str, Any]
"""The classes and agents that a caller passed in, by the names that replace them in the settings."""
Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of a training run. Each field is also a keyword of `train`, and a flag of `skyjo train`.

    Example:
        >>> from skyjo_agents import Settings
        >>> from skyjo_env import Rules
        >>> settings = Settings(out="runs/a", algo="sarsa", steps=100_000, rules=Rules(num_players=4))
        >>> settings.spent(steps=25_000, seconds=2.0)
        0.25
    """

    out: Path
    """The folder for the run's checkpoints and logs. An existing run is never overwritten."""
    algo: str = "td"
    """The algorithm. td trains a value network that plans with the rules. sarsa (recommended), ppo and sb3
    (MaskablePPO) are model-free. Give your own trainer as my_module:Trainer."""
    algo_args: Keywords = field(default_factory=dict)
    """The keywords of the trainer's constructor. For a built-in trainer, they are also flags such as --ppo.games."""
    model: Address | None = None
    """Your own torch module, as my_module:Net; for sb3, a features extractor. Default: the trainer's own network."""
    model_args: Keywords = field(default_factory=dict)
    """Further keywords of the model's constructor."""
    observation: Observation | None = None
    """What the model sees. tokens holds the same information as full, in bytes, for TableEncoder. no_counts shows only
    what lies on the table now. Default: full for a model of yours, and otherwise what the trainer's network reads."""
    minutes: Annotated[float, Field(gt=0, le=1e7)] | None = None
    """The whole run's budget in minutes of training, without start-up and evaluations. Default budget: one minute."""
    steps: Annotated[int, Field(gt=0, le=10**15)] | None = None
    """The whole run's budget in the trainer's steps, instead of minutes. Such a run is exactly reproducible."""
    actions: Annotated[int, Field(gt=0, le=10**15)] | None = None
    """The whole run's budget in the learner's actions, which all trainers count alike. Logs then call them steps."""
    seed: Seed = 0
    """The seed of the initial weights, the deals and the exploration."""
    seeds: Annotated[tuple[Seed, ...], Field(max_length=1000)] = ()
    """Several seeds instead of one. Each gets a run in a folder of its own, and the runs train in parallel."""
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = None
    """The number of cores for each process, and of torch's threads. Default: all cores, but one thread for torch."""
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:[0-9]{1,2})?)$")] = "cpu"
    """The device on which torch learns: cpu, cuda or cuda:N. Games are always played on the CPU."""
    resume: bool = False
    """Continue the folder's run with its stored settings, or start it if there is none. A larger budget extends it."""
    eval_every: Annotated[int, Field(ge=0)] = 300_000
    """Steps between the evaluations that choose the best checkpoint. One more follows at the end. 0 turns all off."""
    eval_against: Annotated[Names, Field(min_length=1)] = ("greedy", "expert")
    """The opponents in the evaluations during training."""
    eval_matches: Annotated[int, Field(ge=1, le=100_000)] = 200
    """The number of matches against each opponent in an evaluation."""
    report_seconds: Annotated[float, Field(ge=0)] = 1.0
    """Seconds between reports, each of which logs the metrics and calls the callback."""
    save_seconds: Annotated[float, Field(ge=0, le=15)] = 10.0
    """Seconds between saves of the checkpoint and of the state that resuming needs."""
    keep: Annotated[int, Field(ge=2, le=10_000)] = 20
    """How many checkpoints to keep, spread over the whole run."""
    rules: Rules = field(default_factory=Rules)
    """The rules to train under. `train` also takes a variant's name, such as "mini"."""
    td: dict[str, Any] = field(default_factory=dict, compare=False)
    """Settings of the trainer td or of a subclass: fields of `TDSettings`. They are merged into `algo_args`."""
    sarsa: dict[str, Any] = field(default_factory=dict, compare=False)
    """Settings of the trainer sarsa or of a subclass: fields of `SarsaSettings`. They are merged into `algo_args`."""
    ppo: dict[str, Any] = field(default_factory=dict, compare=False)
    """Settings of the trainer ppo or of a subclass: fields of `PPOSettings`. They are merged into `algo_args`."""
    sb3: dict[str, Any] = field(default_factory=dict, compare=False)
    """Settings of the trainer sb3: fields of `SB3Settings`. They are merged into `algo_args`."""

    def __post_init__(self) -> None:
        if len(budgets := [name for name in BUDGETS if getattr(self, name) is not None]) > 1:
            raise ValueError(f"give {budgets[0]} or {budgets[1]}, not both")
        if self.algo.lower() in TRAINERS:
            object.__setattr__(self, "algo", self.algo.lower())
        elif not names_code(self.algo):
            hint = did_you_mean(self.algo, TRAINERS)
            raise ValueError(f"unknown algo {self.algo[:100]!r}, which is no my_module:Trainer either; {hint}")
        object.__setattr__(self, "out", user_path(self.out))

    @property
    def eval_opponents(self) -> tuple[str, ...]:
        """The names in `eval_against` without repeats, or none if evaluations are off."""
        return tuple(dict.fromkeys(self.eval_against)) if self.eval_every else ()

    @property
    def last_step(self) -> int | None:
        """The step at which the run ends, or None if its budget is in minutes."""
        return self.steps or self.actions

    def spent(self, steps: int, seconds: float) -> float:
        """Return the share of the budget that is used up after these `steps` and `seconds`. The run ends at 1."""
        return steps / self.last_step if self.last_step else seconds / (60 * (self.minutes or DEFAULT_MINUTES))

    def stored(self) -> Given:
        """Return the settings that a run's folder stores, as plain values. The folder's own path is left out."""
        left_out = {"out", "resume", "seeds", *TRAINERS}
        return _plain({name: value for name, value in vars(self).items() if name not in left_out})


def given_settings(*sources: Settings | Mapping[str, Any]) -> Given:
    """Merge several sources of settings. A later source overrides an earlier one, and names may have hyphens.

    A single rule such as `num_players` changes the `rules`, whichever source gives either of them.
    """
    given: Given = {}
    base_rules: Given = {}
    rule_names = {rule.name for rule in dataclasses.fields(Rules)}
    for source in sources:
        named = vars(source) if isinstance(source, Settings) else source
        values = _plain(named)
        if any(values.get(name) is not None for name in BUDGETS):
            given |= dict.fromkeys(BUDGETS)  # one kind of budget replaces the other
        for name, value in sorted(values.items(), key=lambda item: item[0] != "rules"):
            if name == "rules" and isinstance(named["rules"], Rules):
                base_rules = value
                given["rules"] = {}
                continue
            if name == "rules" and isinstance(value, str | dict):
                value = {"rules": value} if isinstance(value, str) else value
                if "rules" in value:  # the command line puts the variant's name beside the single rules
                    base_rules = vars(Rules.named(value.pop("rules")))
            elif name in rule_names:
                name, value = "rules", {name: value}
            elif name in TRAINERS and isinstance(value, dict):
                if value:  # also kept under the trainer's name, so that another trainer can refuse them
                    given[name] = given.get(name, {}) | value
                name = "algo_args"
            if isinstance(value, dict) and isinstance(given.get(name), dict):
                given[name] = given[name] | value
            elif value is not None or name not in (*BUDGETS, "observation"):
                given[name] = value
    if isinstance(given.get("rules"), dict):
        given["rules"] = base_rules | given["rules"]
    return given


def read_config(path: Path) -> Given:
    """Return the settings in a TOML file, as a source for `given_settings`."""
    settings = read_toml(path)
    try:
        code = " ".join(_code_flags(given_settings(settings)).values())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if code:
        raise ValueError(f"{path} names Python code or a chat model, and a file may not: give it as {code}")
    return settings


def set_objects_aside(given: Given) -> tuple[Given, Objects]:
    """Replace each class and agent in the settings by a name, so that a run can store them.

    Returns:
        The settings with those names, and the object that each name stands for.
    """
    given = given | {name: {} for name in TRAINERS if isinstance(given.get(name), dict)}
    objects = dict[str, Any]()
    if isinstance(given.get("algo_args"), dict):
        given["algo_args"] = arguments = dict(given["algo_args"])
        given |= _model_among(arguments, given.get("model"))
        for name, value in list(arguments.items()):
            if isinstance(value, Pool):
                arguments[f"{name}_weights"] = value.weights
                value = value.members
            arguments[name] = _named(value, objects)
    if "eval_against" in given:
        given["eval_against"] = _named(given["eval_against"], objects)
    for name in "algo", "model":
        if isinstance(code := given.get(name), functools.partial) or (callable(code) and not hasattr(code, "__name__")):
            raise ValueError(f"give {name} as a class or a function, and its keywords as {name}_args")
        if callable(code):
            given[name] = _address_of(code)
            objects[given[name]] = code
    return given, objects


def code_of(name: str, objects: Objects) -> Any:
    """Return the class of the trainer or the model with this name, importing it if the caller did not pass it in."""
    if name in TRAINERS:
        return import_object(TRAINERS[name])
    return objects[name] if name in objects else import_users(name, "class")


def parse_settings(given: Given, objects: Objects) -> Settings:
    """Return the validated settings of a new run, with the trainer's defaults added to `algo_args`."""
    settings = validated(Settings, given, "bad settings")
    others = [algo for algo in TRAINERS if algo in given and algo != settings.algo]
    if others and settings.algo in TRAINERS:
        raise ValueError(f"bad settings: those of {others[0]} would be ignored, since algo is {settings.algo!r}")
    if settings.model_args and not settings.model:
        raise ValueError("bad settings: model_args would be ignored, since no model is named")
    if not is_trainer(trainer := code_of(settings.algo, objects)):
        raise ValueError(f"{settings.algo} is not a trainer: that is a class with the methods iterate and agent")
    return dataclasses.replace(settings, algo_args=completed_arguments(trainer, settings.algo_args, settings.algo))


def resumed_settings(stored: Settings, given: Given, objects: Objects) -> Settings:
    """Return the settings for resuming a stored run. A setting that would change what the run learns is refused."""
    wanted: Given = given_settings(stored, given) | {name: {} for name in TRAINERS if name in given}
    merged = validated(Settings, wanted, "bad settings")
    before = stored
    allowed = strings_in(given)
    if merged.algo in allowed:  # naming a trainer also allows the code that its default arguments name
        allowed += strings_in(default_arguments(code_of(merged.algo, objects)))
    if unnamed := [flag for name, flag in _code_flags(merged.stored()).items() if name not in allowed]:
        raise ValueError(
            f"{stored.out} uses Python code or a chat model: to allow it, name it again: {' '.join(unnamed)}"
        )
    if bool(merged.actions) != bool(stored.actions):
        counted, flags = ("actions", "--actions") if stored.actions else ("steps", "--steps or --minutes")
        raise ValueError(f"cannot resume {stored.out} with that kind of budget: it counts {counted}, so give {flags}")
    if merged.algo == stored.algo:
        merged = parse_settings(wanted, objects)
        before = parse_settings(given_settings(stored), objects)
    old, new = (_flat(each.stored() | {"observation": each.observation or "full"}) for each in (before, merged))
    if changed := [name for name in old | new if name not in CHANGEABLE and old.get(name) != new.get(name)]:
        changed = [name for name in changed if merged.algo == stored.algo or name.startswith(("algo", "rules"))]
        changed.sort(key=lambda name: "." in name)
        conflicts = "; ".join(f"{name} is {old.get(name)!r} there, not {new.get(name)!r}" for name in changed)
        raise ValueError(f"cannot resume {stored.out} with other settings: {conflicts}")
    return dataclasses.replace(merged, out=stored.out)


def strings_in(value: Any) -> list[str]:
    """Return every string in nested lists and dicts, including the dicts' keys."""
    if isinstance(value, dict | list | tuple):
        return [text for item in (value.items() if isinstance(value, dict) else value) for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def _model_among(arguments: Given, model: Any) -> Given:
    """Move a model that is named inside a trainer's keywords out of them, and return it as `model` and `model_args`.

    A model can be named in `init`, as "my_module:Net@PATH", or in Stable-Baselines3's `policy_kwargs`.
    """
    found = {}
    if isinstance(arguments.get("init"), str) and (address := split_address(arguments["init"])):
        code, arguments["init"] = address[0].rpartition("+")[2], address[1]
        found = {} if model or is_trainer(import_code(code)) else {"model": code}
    if isinstance(arguments.get("policy_kwargs"), Mapping):
        keywords = dict(arguments["policy_kwargs"])
        moved = {"features_extractor_class": "model", "features_extractor_kwargs": "model_args"}
        found |= {ours: keywords.pop(theirs) for theirs, ours in moved.items() if theirs in keywords}
        arguments["policy_kwargs"] = {name: _class_name(value) for name, value in keywords.items()}
    return found


def _class_name(value: Any) -> Any:
    known = isinstance(value, type) and value.__module__.startswith(("torch.", "skyjo_agents."))
    return value.__name__ if known else value


def _named(value: Any, objects: dict[str, Any]) -> Any:
    """Return the value with each agent, checkpoint or torch module replaced by a name, which is added to `objects`."""
    if isinstance(value, list | tuple):
        return [_named(item, objects) for item in value]
    if is_plain_bot(value):
        return value.name
    if not (hasattr(value, "act") or isinstance(value, (Checkpoint, *torch_types("Module")))):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    name = OBJECT_PREFIX + (value.__name__ if isinstance(value, type) else name_of(value))
    while objects.setdefault(name, value) is not value:
        name += "′"
    return name


def _address_of(code: Any) -> str:
    """Return the "module:name" of a class or a function. A script's file name stands in for `__main__`."""
    module = code.__module__
    name = code.__qualname__
    if module == "__main__" or not module.replace(".", "").isidentifier():
        functions = [member for member in [code, *vars(code).values()] if inspect.isfunction(member)]
        stem = Path(inspect.unwrap(functions[0]).__code__.co_filename).stem if functions else ""
        module = stem if stem.isidentifier() else "__main__"
    return f"{module}:{name.rpartition('<locals>.')[2].strip('<>')}"


def _code_flags(given: Given) -> dict[str, str]:
    """Find the strings in the settings that name Python code to import, and map each to its command-line flag."""
    flat = _flat({name: given[name] for name in ("algo", "model", "eval_against", "algo_args") if name in given})
    settings = {name: setting for setting, value in flat.items() for name in strings_in(value) if names_code(name)}
    return {name: f"--{setting.replace('_', '-')} {name}" for name, setting in settings.items()}


def _plain(values: Mapping[str, Any], nested: bool = False) -> Given:
    """Return the settings with hyphens in names made underscores, dataclasses made dicts, and paths made strings."""
    plain = {}
    for name, value in values.items():
        if dataclasses.is_dataclass(value) and not (nested or isinstance(value, type) or name == "eval_against"):
            value = vars(value)
        if isinstance(value, Mapping) and not nested and name != "copies":  # its hyphens are minus signs
            value = _plain(value, nested=True)
        if (key := str(name).replace("-", "_")) in plain:
            raise ValueError(f"{key} is given twice, with hyphens and with underscores: leave one out")
        plain[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return plain


def _flat(values: Given) -> Given:
    """Flatten nested settings into dotted names. A built-in trainer's `algo_args` get names such as "ppo.games"."""
    flat = Given()
    algo = str(values.get("algo", "td")).lower()
    for name, value in values.items():
        prefix = algo if name == "algo_args" and algo in TRAINERS else name
        if isinstance(value, dict):
            flat |= {f"{prefix}.{inner}": item for inner, item in value.items()}
        else:
            flat[name] = value
    return flat
