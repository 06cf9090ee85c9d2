"""The game tree under OpenSpiel's game. What needs OpenSpiel itself is in integrations/."""

import importlib
import sys

import pytest

from skyjo_env.engine.rewards import WIN_REWARD
from skyjo_env.engine.tree import CHANCE, TERMINAL
from skyjo_env.envs.game_tree import Node
from tree_paths import VARIANTS, path_of, played


def test_matches_are_paths_through_the_tree_with_the_odds_of_their_real_cards():
    kinds = set()
    for seed, rules in enumerate(VARIANTS):
        match, node = played(rules, seed), Node.first(rules, WIN_REWARD)
        for branch in path_of(match):
            if branch.game:
                assert (node.player, node.branches) == (branch.game.player, branch.game.legal_actions())
                assert node.view(0) == branch.game.view(0)
            else:
                assert node.player == CHANCE and dict(node.chance_outcomes()) == branch.odds
            node = node.child(branch.number)
            kinds.add(branch.kind)
        assert node.player == TERMINAL and node.view(0) == match.view(0)
        assert node.view(0).history == match.view(0).history
        shares = [(seat in match.winners) / len(match.winners) for seat in range(rules.num_players)]
        assert node.returns() == [share - 1 / rules.num_players for share in shares]
    assert kinds == {"first discard", "decision", "draw", "reshuffle", "flip", "lot", "reveal"}


def test_without_openspiel_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    for name in [name for name in sys.modules if name.startswith("skyjo_env") and "openspiel" in name]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(
        ModuleNotFoundError, match=r'^this needs OpenSpiel: run pip install "\.\[openspiel\]".*\Z'
    ) as error:
        importlib.import_module("skyjo_env.openspiel")
    assert error.value.__context__ is None and error.value.__cause__ is None
