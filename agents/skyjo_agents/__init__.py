"""Everything that learns, searches, measures or plays Skyjo.

Names are imported on first use, so that the command line starts at once and torch is needed only to train.
"""

from typing import TYPE_CHECKING, Any

from skyjo_agents.support.imports import import_object

if TYPE_CHECKING:
    from skyjo_agents.analysis import advise, review
    from skyjo_agents.arena import compare, evaluate, replay, tournament
    from skyjo_agents.arena.exploitation import exploit
    from skyjo_agents.benchmarking import benchmark
    from skyjo_agents.datasets.collecting import collect
    from skyjo_agents.datasets.puzzles import puzzle_losses, puzzle_reward, puzzles
    from skyjo_agents.loading import load
    from skyjo_agents.policy.networks import MLPNetwork, SymmetricNetwork
    from skyjo_agents.policy.table_encoder import TableEncoder
    from skyjo_agents.policy.torch_agent import TorchAgent
    from skyjo_agents.reports import report
    from skyjo_agents.sharing.exporting import export
    from skyjo_agents.support.soap import SOAP
    from skyjo_agents.text_agent import TextAgent, chat
    from skyjo_agents.training.entry import train
    from skyjo_agents.training.league import League
    from skyjo_agents.training.ppo import PPO
    from skyjo_agents.training.run import Run
    from skyjo_agents.training.settings import Settings
    from skyjo_agents.training.td.trainer import TD
    from skyjo_agents.web import play

__all__ = [
    "PPO",
    "SOAP",
    "TD",
    "League",
    "MLPNetwork",
    "Run",
    "Settings",
    "SymmetricNetwork",
    "TableEncoder",
    "TextAgent",
    "TorchAgent",
    "advise",
    "benchmark",
    "chat",
    "collect",
    "compare",
    "evaluate",
    "exploit",
    "export",
    "load",
    "play",
    "puzzle_losses",
    "puzzle_reward",
    "puzzles",
    "replay",
    "report",
    "review",
    "tournament",
    "train",
]

# No submodule may bear a function's name: importing it would replace the function.
_HOMES = {
    "League": "skyjo_agents.training.league:League",
    "MLPNetwork": "skyjo_agents.policy.networks:MLPNetwork",
    "PPO": "skyjo_agents.training.ppo:PPO",
    "Run": "skyjo_agents.training.run:Run",
    "SOAP": "skyjo_agents.support.soap:SOAP",
    "Settings": "skyjo_agents.training.settings:Settings",
    "SymmetricNetwork": "skyjo_agents.policy.networks:SymmetricNetwork",
    "TD": "skyjo_agents.training.td.trainer:TD",
    "TableEncoder": "skyjo_agents.policy.table_encoder:TableEncoder",
    "TextAgent": "skyjo_agents.text_agent:TextAgent",
    "TorchAgent": "skyjo_agents.policy.torch_agent:TorchAgent",
    "advise": "skyjo_agents.analysis:advise",
    "benchmark": "skyjo_agents.benchmarking:benchmark",
    "chat": "skyjo_agents.text_agent:chat",
    "collect": "skyjo_agents.datasets.collecting:collect",
    "compare": "skyjo_agents.arena:compare",
    "evaluate": "skyjo_agents.arena:evaluate",
    "exploit": "skyjo_agents.arena.exploitation:exploit",
    "export": "skyjo_agents.sharing.exporting:export",
    "load": "skyjo_agents.loading:load",
    "play": "skyjo_agents.web:play",
    "puzzle_losses": "skyjo_agents.datasets.puzzles:puzzle_losses",
    "puzzle_reward": "skyjo_agents.datasets.puzzles:puzzle_reward",
    "puzzles": "skyjo_agents.datasets.puzzles:puzzles",
    "replay": "skyjo_agents.arena:replay",
    "report": "skyjo_agents.reports:report",
    "review": "skyjo_agents.analysis:review",
    "sb3": "skyjo_agents.sb3",
    "tournament": "skyjo_agents.arena:tournament",
    "train": "skyjo_agents.training.entry:train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_object(_HOMES[name])


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
