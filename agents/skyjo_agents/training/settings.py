"""The settings of a training run, from Python, flags or a file. Importing this needs no torch."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from skyjo_agents.loading import names_code, split_address
from skyjo_agents.support.files import read_toml, user_path
from skyjo_agents.support.process import MAX_WORKERS
from skyjo_agents.support.validation import Address, Keywords, validated
from skyjo_agents.training.ppo.settings import PPOSettings
from skyjo_agents.training.ranges import Names
from skyjo_agents.training.sb3.settings import SB3Settings
from skyjo_agents.training.td.settings import TDSettings
from skyjo_env import Rules
from skyjo_env.engine.observation import Observation

# Each algorithm has a field of `Settings` under its name.
TRAINERS = {
    "td": "skyjo_agents.training.td.trainer:TDTrainer",
    "ppo": "skyjo_agents.training.ppo.trainer:PPOTrainer",
    "sb3": "skyjo_agents.training.sb3.trainer:SB3Trainer",
}
BUILT_IN_ONLY = {"td": ("column_width", "width", "head", "gated"), "ppo": ("network", "width"), "sb3": ()}
DEFAULT_MINUTES = 1.0
BUDGETS = ("minutes", "steps")
# These do not change what is being learnt, so a resumed run may set them anew.
CHANGEABLE = {"out", "resume", "workers", "device", "report_seconds", "save_seconds", "keep", *BUDGETS}
CHANGEABLE |= {"seeds", "eval_every", "eval_against", "eval_matches"}
OBJECT_PREFIX = "<object> "  # in the name of an agent that the caller passed in

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Given = dict[str, Any]
"""Only the settings that someone named, nested like `Settings`."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that defines a training run."""

    out: Path
    """The run's folder. An existing run is never overwritten."""
    algo: Literal["td", "ppo", "sb3"] = "td"
    """td: a value network, by self-play. ppo: a policy, by self-play. sb3: sb3-contrib's MaskablePPO."""
    model: Address | None = None
    """Your own torch module, as my_module:Net; for sb3, a features extractor. Default: the algorithm's built-in one."""
    model_args: Keywords = field(default_factory=dict)
    """Further keywords of the model's constructor."""
    observation: Observation = "full"
    """What the model sees. no_counts: only what lies on the table now, which makes the game a memory task."""
    minutes: Annotated[float, Field(gt=0, le=1e7)] | None = None
    """The run's whole budget in minutes of training, start-up excluded. With no budget given: one minute."""
    steps: Annotated[int, Field(gt=0, le=10**15)] | None = None
    """The run's whole budget in steps instead, which makes it repeat exactly."""
    seed: Seed = 0
    """Seeds the weights, the deals and the exploration."""
    seeds: Annotated[tuple[Seed, ...], Field(max_length=1000)] = ()
    """Several seeds instead: a run for each, side by side, in folders under --out."""
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = None
    """Cores for each process. Default: all for td and ppo; one for sb3, which gives them to torch."""
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:[0-9]{1,2})?)$")] = "cpu"
    """Where torch learns: cpu, cuda or cuda:N."""
    resume: bool = False
    """Continue the run in the folder with its own settings. A larger budget extends it. A new folder starts it."""
    eval_every: Annotated[int, Field(ge=0)] = 300_000
    """Steps between evaluations, which also choose the best checkpoint. With 0 there are none."""
    eval_against: Names = ()
    """The opponents of those evaluations. Default: greedy."""
    eval_matches: Annotated[int, Field(ge=1, le=100_000)] = 200
    """Matches against each of them."""
    report_seconds: Annotated[float, Field(ge=0)] = 1.0
    """Seconds between lines of metrics."""
    save_seconds: Annotated[float, Field(ge=0, le=15)] = 10.0
    """Seconds between saves."""
    keep: Annotated[int, Field(ge=2, le=10_000)] = 20
    """How many checkpoints to keep, spread over the whole run."""
    rules: Rules = field(default_factory=Rules)
    td: TDSettings = field(default_factory=TDSettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    sb3: SB3Settings = field(default_factory=SB3Settings)

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise ValueError("give minutes or steps, not both")
        object.__setattr__(self, "out", user_path(self.out))

    @property
    def opponents(self) -> tuple[str, ...]:
        """Those that it trains against."""
        return tuple(dict.fromkeys(_listed(getattr(self, self.algo).opponent)))

    @property
    def sb3_network(self) -> str:
        return self.sb3.network or ("mlp" if self.model or self.sb3.policy_kwargs else "symmetric")

    @property
    def eval_terms(self) -> tuple[int, tuple[str, ...]]:
        """The matches and the opponents by which a best checkpoint is chosen."""
        return self.eval_matches, self.eval_against or ("greedy",)

    @property
    def eval_opponents(self) -> tuple[str, ...]:
        _, opponents = self.eval_terms
        return tuple(dict.fromkeys(opponents)) if self.eval_every else ()

    def agent_name(self, path: Path) -> str:
        """What to type for a checkpoint of this run."""
        return f"{self.model}@{path}" if self.model else str(path)

    def spent(self, steps: int, seconds: float) -> float:
        """The fraction of the budget that is used up; 1 or more ends the run."""
        return steps / self.steps if self.steps else seconds / (60 * (self.minutes or DEFAULT_MINUTES))

    def stored(self) -> Given:
        """What a run's folder keeps: plain values, without the folder's own path or other algorithms' settings."""
        left_out = {"out", "resume", "seeds", *TRAINERS} - {self.algo}
        return _plain({name: value for name, value in vars(self).items() if name not in left_out})


def given_settings(*sources: Settings | Mapping[str, Any]) -> Given:
    """Merge settings, later sources winning. Names may have hyphens, and rules may stand outside `rules`."""
    given: Given = {}
    rule_names = {rule.name for rule in dataclasses.fields(Rules)}
    for source in sources:
        values = _plain(_named_by(source) if isinstance(source, Settings) else source)
        if any(values.get(name) is not None for name in BUDGETS):
            given |= dict.fromkeys(BUDGETS)  # one kind of budget replaces the other
        for name, value in values.items():
            if name in rule_names:
                name, value = "rules", {name: value}
            if isinstance(value, dict) and isinstance(given.get(name), dict):
                given[name] = given[name] | value
            elif value is not None or name not in BUDGETS:
                given[name] = value
    return _with_model_named(given)


def _with_model_named(given: Given) -> Given:
    """`model` also comes with a network to continue, and among Stable-Baselines3's keywords."""
    td, sb3 = (own if isinstance(own := given.get(algo), dict) else {} for algo in ("td", "sb3"))
    if isinstance(td.get("init"), str) and (address := split_address(td["init"])):
        given |= {"model": given.get("model") or address[0], "td": td | {"init": address[1]}}
    if isinstance(sb3.get("policy_kwargs"), Mapping):
        keywords = dict(sb3["policy_kwargs"])
        moved = {"features_extractor_class": "model", "features_extractor_kwargs": "model_args"}
        given |= {ours: keywords.pop(theirs) for theirs, ours in moved.items() if theirs in keywords}
        given["sb3"] = sb3 | {"policy_kwargs": keywords}
    return given


def read_config(path: Path) -> Given:
    """The settings in a TOML file."""
    given = given_settings(read_toml(path))
    for flag, name in _code(given):
        raise ValueError(f"{path} names Python code, and a file may not: give it as {flag} {name}")
    return given


def _listed(names: Any) -> list[str]:
    return [name for name in (names if isinstance(names, list | tuple) else [names]) if isinstance(name, str)]


def _code(given: Given) -> list[tuple[str, str]]:
    """Each name that stands for Python code or for an object, with its flag."""
    named = {"--model": given.get("model"), "--eval-against": given.get("eval_against")}
    named |= {
        f"--{algo}.opponent": given[algo].get("opponent") for algo in TRAINERS if isinstance(given.get(algo), dict)
    }
    pairs = [(flag, name) for flag, names in named.items() for name in _listed(names)]
    return [
        (flag, name) for flag, name in pairs if flag == "--model" or names_code(name) or name.startswith(OBJECT_PREFIX)
    ]


def parse_settings(given: Given) -> Settings:
    settings = validated(Settings, given, "bad settings")
    for algo in TRAINERS.keys() - {settings.algo}:
        if given.get(algo):
            raise ValueError(f"bad settings: those of {algo} would be ignored, since algo is {settings.algo!r}")
    if settings.model_args and not settings.model:
        raise ValueError("bad settings: model_args would be ignored, since no model is named")
    if settings.td.inputs == "observation" and not settings.model:
        raise ValueError("bad settings: td.inputs = observation is for a model of your own: name it with --model")
    on_features = settings.algo == "td" and not (settings.model and settings.td.inputs in (None, "observation"))
    if on_features and settings.observation != "full":
        raise ValueError("bad settings: td's features count cards, so no_counts needs --algo ppo or sb3, or a --model")
    if settings.sb3.network == "symmetric" and (settings.model or settings.sb3.policy_kwargs):
        raise ValueError("bad settings: a model and sb3.policy_kwargs are for sb3.network = mlp, not symmetric")
    own, usual = getattr(settings, settings.algo), getattr(Settings(out=settings.out), settings.algo)
    for name in BUILT_IN_ONLY[settings.algo] if settings.model else ():
        if getattr(own, name) != getattr(usual, name):
            raise ValueError(f"bad settings: {settings.algo}.{name} shapes the built-in network: use model_args")
    return settings


def resumed_settings(stored: Settings, given: Given) -> Settings:
    """The settings with which a stored run goes on. Whatever would change what it learns is refused."""
    merged = validated(Settings, given_settings(stored, given), "bad settings")
    before, after = (_learnt_by(settings) for settings in (stored, merged))
    conflicts = [
        f"{name} is {before.get(name)!r} there, not {after.get(name)!r}"
        for name in before | after
        if name not in CHANGEABLE and after.get(name) != before.get(name)
    ]
    if conflicts:
        raise ValueError(f"cannot resume {stored.out} with other settings: {'; '.join(conflicts)}")
    if unnamed := [f"{flag} {name}" for flag, name in _code(merged.stored()) if (flag, name) not in _code(given)]:
        raise ValueError(f"{stored.out} uses Python code: to allow it, name it again: {' '.join(unnamed)}")
    return dataclasses.replace(merged, out=stored.out)


def _learnt_by(settings: Settings) -> Given:
    implied = {"sb3.network": settings.sb3_network} if settings.algo == "sb3" else {}
    return dict(_flat(dataclasses.asdict(settings))) | implied


def _named_by(settings: Settings) -> Given:
    """A whole `Settings` names everything but the untouched settings of other algorithms."""
    defaults = Settings(out=settings.out)
    unused = {algo for algo in TRAINERS if algo != settings.algo and getattr(settings, algo) == getattr(defaults, algo)}
    return {name: value for name, value in vars(settings).items() if name not in unused}


def _plain(values: Mapping[str, Any], nested: bool = False) -> Given:
    plain = {}
    for name, value in values.items():
        if isinstance(value, Rules | TDSettings | PPOSettings | SB3Settings):
            value = vars(value)
        if isinstance(value, Mapping) and not nested:
            value = _plain(value, nested=True)
        plain[str(name).replace("-", "_")] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return plain


def _flat(values: Given) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", item) for inner, item in value.items())
        else:
            yield name, value
