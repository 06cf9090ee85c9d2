"""A match as a game tree with explicit chance nodes. A card is decided when it shows, so a node hides nothing.

A move that shows a card takes two steps: the player chooses the action, and then chance chooses the card. The table
changes only at the second step.
"""

from typing import Any, TypeAlias

import numpy as np

from skyjo_env.engine.chance import LOTS, below, derive, pick_card, random_move
from skyjo_env.engine.knowledge import afterstate, drawable
from skyjo_env.engine.moves import MOVE, packed_move
from skyjo_env.engine.observation import observe
from skyjo_env.engine.rules import (
    advance,
    begin_round,
    drawn_by_lot,
    highest_openings,
    legal_actions,
    next_round,
    score_round,
    start_discards,
    turn_up,
    turns_card_up,
    win_share,
)
from skyjo_env.engine.state import (
    ACTIONS,
    DRAW,
    EMPTY,
    LOWEST,
    NOBODY,
    OPENING,
    OVER,
    REVEAL,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
)
from skyjo_env.jit import assign, count_bits, inlined, kernel, lowest_bit, scratch

CHANCE = -1
"""The `player` of a chance node, with the same number as in OpenSpiel."""
TERMINAL = -4
"""The `player` of a node at which the match is over, with the same number as in OpenSpiel."""
STARTS = VALUES  # the outcomes of chance are `card - LOWEST`, and `STARTS + seat` for the lot of a tied opening
NO_ACTION = -1
NO_MOVE = 0xFFFF

NODE = np.dtype(
    [
        ("table", TABLE),
        ("move", MOVE),  # the packed move that the step to this node completed, or NO_MOVE
        ("player", "i2"),
        ("action", "i1"),  # the action that was chosen and waits for a chance outcome, or NO_ACTION
        ("card", "i1"),  # the card that the action showed, while a tied opening waits to be settled
        ("tied", "i2"),  # a bit mask of the seats in that tie
    ]
)
Node: TypeAlias = Any
_POOL = np.dtype([("cards", "i1", (VALUES,))])


@kernel
def begin(nodes: Array, tables: Array, new_round: bool) -> None:
    """Make each of `nodes` a game-tree node for the state in `tables`, as the player to move sees it.

    With `new_round`, each node is rewound to the start of its round, before any card shows.
    """
    for row in range(len(nodes)):
        node = nodes[row]
        assign(node.table, tables[row])
        node.move = NO_MOVE
        node.action = NO_ACTION
        node.card = UNKNOWN
        node.tied = 0
        if new_round:
            begin_round(node.table)
        node.player = _player(node)


@kernel
def step(nodes: Array, branches: Array, children: Array) -> int:
    """Write into `children` the node that follows each of `nodes` after its action or chance outcome in `branches`.

    Returns:
        The first row whose branch is illegal, or NOBODY if there is none.
    """
    for row in range(len(nodes)):
        node = nodes[row]
        branch = branches[row]
        assign(children[row], node)
        if node.player != TERMINAL:
            if not _allows(node, branch):
                return row
            descend(children[row], branch)
    return NOBODY


@inlined
def descend(node: Node, branch: int) -> None:
    """Change the node into its child along a legal action or a possible chance outcome."""
    table = node.table
    node.move = NO_MOVE
    if node.player != CHANCE:
        node.action = branch
        if branch == DRAW or turns_card_up(table, branch):
            node.player = CHANCE
            return
        _complete_move(node, 0)
    elif node.tied:
        _complete_move(node, count_bits(node.tied & (1 << branch - STARTS) - 1))
    elif node.action != NO_ACTION:
        node.card = LOWEST + branch
        node.tied = _tied_after_flip(node) if table.phase == OPENING and table.starter == NOBODY else 0
        if not node.tied:
            _complete_move(node, 0)
    elif table.phase == REVEAL:
        player = _next_to_reveal(node)
        turn_up(table, player, lowest_bit(table.face_down[player]), LOWEST + branch)
    else:
        start_discards(table, LOWEST + branch)
    if table.phase == REVEAL and _next_to_reveal(node) == NOBODY:
        score_round(table)
        if table.phase != OVER:
            next_round(table)
    node.player = _player(node)


@kernel
def _complete_move(node: Node, lot: int) -> None:
    node.move = packed_move(node.table, node.action, node.card)
    advance(node.table, node.action, node.card, lot)
    node.action = NO_ACTION
    node.card = UNKNOWN
    node.tied = 0


@kernel
def _tied_after_flip(node: Node) -> int:
    """Return a bit mask of the seats that tie for the right to start, after the card that this node turns up.

    The player whose two opening cards have the highest sum starts. The result is 0 if there is no tie, or if more
    opening cards are still to be turned up.
    """
    after = scratch(TABLE)
    afterstate(node.table, node.action, node.card, after)
    tied = 0 if after.phase == OPENING else highest_openings(after)
    return tied if count_bits(tied) > 1 else 0


@kernel
def _next_to_reveal(node: Node) -> int:
    for player in range(node.table.rules.num_players):
        if node.table.face_down[player]:
            return player
    return NOBODY


@inlined
def _player(node: Node) -> int:
    table = node.table
    if node.action != NO_ACTION or table.phase == REVEAL or (table.phase == OPENING and table.discard == EMPTY):
        return CHANCE
    return TERMINAL if table.phase == OVER else int(table.to_move)


@inlined
def _ways(node: Node, outcome: int) -> int:
    """Return the weight of an outcome at a chance node, such as the number of cards left that have its value."""
    if outcome >= STARTS:
        return int(node.tied >> outcome - STARTS & 1)
    if node.tied:
        return 0
    return drawable(node.table, outcome) if node.action == DRAW else int(node.table.unseen[outcome])


@inlined
def _allows(node: Node, branch: int) -> bool:
    if not 0 <= branch < ACTIONS:
        return False
    return _ways(node, branch) > 0 if node.player == CHANCE else bool(legal_actions(node.table) >> branch & 1)


@kernel
def random_branch(node: Node, bits: int) -> int:
    """Use random bits to pick a chance outcome by its odds, or a legal action uniformly."""
    if node.player != CHANCE:
        return random_move(node.table, bits)
    if node.tied:
        return STARTS + drawn_by_lot(node.tied, below(bits, LOTS))
    pool = scratch(_POOL)
    for outcome in range(VALUES):
        pool.cards[outcome] = _ways(node, outcome)
    return pick_card(pool.cards, bits) - LOWEST


@kernel
def sample(nodes: Array, key: int, branches: Array) -> None:
    """Fill `branches` with a random legal action or chance outcome for each node, and with 0 for a terminal node."""
    for row in range(len(nodes)):
        branches[row] = 0 if nodes[row].player == TERMINAL else random_branch(nodes[row], derive(key, row))


@kernel
def skip_chance(nodes: Array, key: int) -> None:
    """Follow sampled chance outcomes in place, until each node is a decision or the end of its match."""
    steps = 0
    for row in range(len(nodes)):
        while nodes[row].player == CHANCE:
            descend(nodes[row], random_branch(nodes[row], derive(key, steps)))
            steps += 1


@kernel
def write_masks(nodes: Array, masks: Array) -> None:
    """Fill a row of `masks` for each node, with 1 for each legal action or possible outcome."""
    for row in range(len(nodes)):
        node = nodes[row]
        legal = 0
        if node.player == CHANCE:
            legal = node.tied << STARTS
            for outcome in range(VALUES):
                legal |= (_ways(node, outcome) > 0) << outcome
        else:
            legal = legal_actions(node.table)
        for branch in range(ACTIONS):
            masks[row, branch] = legal >> branch & 1


@kernel
def write_odds(nodes: Array, odds: Array) -> None:
    """Write each chance node's outcome probabilities into its row of `odds`, and leave the other rows alone."""
    for row in range(len(nodes)):
        node = nodes[row]
        ways = 0
        if node.player == CHANCE:
            outcomes = STARTS + node.table.rules.num_players if node.tied else VALUES
            for outcome in range(outcomes):
                ways += _ways(node, outcome)
            for outcome in range(outcomes):
                odds[row, outcome] = _ways(node, outcome) / ways


@kernel
def write_wins(nodes: Array, wins: Array) -> None:
    """Write each terminal node's shares of the win into its row of `wins`, and leave the other rows alone."""
    for row in range(len(nodes)):
        for player in range(wins.shape[1] if nodes[row].player == TERMINAL else 0):
            wins[row, player] = win_share(nodes[row].table, player)


@kernel
def write_observations(nodes: Array, kind: int, observations: Array) -> None:
    """Fill a row of `observations` for each node, as its player to move sees it, or with zeros if it has none."""
    for row in range(len(nodes)):
        if nodes[row].player >= 0:
            observe(nodes[row].table, nodes[row].player, observations[row], kind)
        else:
            for index in range(observations.shape[1]):
                observations[row, index] = 0
