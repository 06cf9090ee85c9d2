# The public names. Type checkers read this file, and so does `lazy_loader`, in __init__.py.
# ruff: noqa: TID252 (lazy_loader reads only relative imports)

from . import sb3 as sb3
from .analysis import advise as advise
from .analysis import review as review
from .arena import compare as compare
from .arena import evaluate as evaluate
from .arena import replay as replay
from .arena import tournament as tournament
from .benchmarking import benchmark as benchmark
from .datasets.collecting import collect as collect
from .datasets.puzzles import puzzle_losses as puzzle_losses
from .datasets.puzzles import puzzle_reward as puzzle_reward
from .datasets.puzzles import puzzles as puzzles
from .exploitation import exploit as exploit
from .exporting import export as export
from .loading import load as load
from .policy.networks import MLPNetwork as MLPNetwork
from .policy.networks import SymmetricNetwork as SymmetricNetwork
from .policy.table_encoder import TableEncoder as TableEncoder
from .policy.table_network import TableNetwork as TableNetwork
from .policy.torch_agent import TorchAgent as TorchAgent
from .reports import report as report
from .rollouts import advantages as advantages
from .rollouts import sample_actions as sample_actions
from .soap import SOAP as SOAP
from .text_agent import TextAgent as TextAgent
from .text_agent import chat as chat
from .training.entry import train as train
from .training.league import League as League
from .training.ppo import PPO as PPO
from .training.run import Run as Run
from .training.sarsa import Sarsa as Sarsa
from .training.settings import Settings as Settings
from .training.td.trainer import TD as TD
from .web import play as play

__version__: str
