"""A match as a game tree with explicit chance nodes. It has no secrets: a card is decided at the moment that it shows.

A move that shows a card takes two steps, the player's and then chance's, and the table changes only with the second.
"""

import numpy as np

from skyjo_env.engine.chance import LOTS
from skyjo_env.engine.knowledge import draw_odds, flip_odds
from skyjo_env.engine.moves import packed_move
from skyjo_env.engine.play import forfeit_total
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.rules import (
    advance,
    begin_round,
    legal_actions,
    next_round,
    score_round,
    start_discards,
    turn_up,
    turns_card_up,
)
from skyjo_env.engine.state import (
    DRAW,
    EMPTY,
    LOWEST,
    MAX_PLAYERS,
    NOBODY,
    OPENING,
    OVER,
    REVEAL,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import assign, kernel, lowest_bit, scratch

CHANCE, TERMINAL = -1, -4  # in place of a player, numbered as in OpenSpiel
STARTS = VALUES  # the outcomes of chance are `card - LOWEST`, and `STARTS + seat` for the lot of a tied opening
OUTCOMES = STARTS + MAX_PLAYERS
NO_ACTION = NO_MOVE = -1

NODE = np.dtype(
    [
        ("odds", "f8", (OUTCOMES,)),  # at a chance node
        ("paid", "f8", (MAX_PLAYERS,)),  # the rewards of the rounds so far
        ("legal", "i8"),  # a bit for each action, or each outcome that can come
        ("player", "i1"),
        ("reward", "i1"),  # its kind
        ("action", "i1"),  # chosen, and waiting for chance
        ("card", "i1"),  # that it shows, if it still waits for the lot
        ("table", TABLE),
    ],
    align=True,
)


@kernel
def begin(nodes: Array, reward: int, new_round: bool) -> None:
    """Make a node of its table, or of that round before its first card."""
    node = nodes[0]
    node.reward, node.action, node.card = reward, NO_ACTION, UNKNOWN
    if new_round:
        begin_round(node.table)
    _list_branches(node)


@kernel
def step(nodes: Array, branch: int) -> tuple[int, int, int]:
    """Returns the packed move that this completes or NO_MOVE, who is next, and their legal branches."""
    move = descend(nodes[0], branch)
    return move, nodes[0].player, nodes[0].legal


@kernel
def above_all_totals(nodes: Array) -> int:
    return forfeit_total(nodes[0].table)


@kernel
def descend(node: Table, branch: int) -> int:
    """Follow a legal action or a possible outcome. Returns the packed move that this completes, or NO_MOVE."""
    table, move = node.table, NO_MOVE
    if node.player != CHANCE:
        node.action = branch
        if branch != DRAW and not turns_card_up(table, branch):
            move = _complete_move(node, 0)
    elif branch >= STARTS:
        lot = 0
        while _starter(node, lot) != branch - STARTS:
            lot += 1
        move = _complete_move(node, lot)
    elif node.action != NO_ACTION:
        node.card = LOWEST + branch
        if table.phase != OPENING or _starter(node, 0) == _starter(node, 1):
            move = _complete_move(node, 0)
    elif table.phase == REVEAL:
        player = _next_to_reveal(table)
        turn_up(table, player, lowest_bit(table.face_down[player]), LOWEST + branch)
    else:
        start_discards(table, LOWEST + branch)
    if table.phase == REVEAL and _next_to_reveal(table) == NOBODY:
        score_round(table)
        pay(table, node.reward, node.paid)
        if table.phase != OVER:
            next_round(table)
    _list_branches(node)
    return move


@kernel
def _complete_move(node: Table, lot: int) -> int:
    move = packed_move(node.table, node.action, node.card)
    advance(node.table, node.action, node.card, lot)
    node.action, node.card = NO_ACTION, UNKNOWN
    return move


@kernel
def _starter(node: Table, lot: int) -> int:
    """The round's starter after the waiting move, under this lot."""
    after = scratch(TABLE)
    assign(after, node.table)
    advance(after, node.action, node.card, lot)
    return int(after.starter)


@kernel
def _next_to_reveal(table: Table) -> int:
    for player in range(table.rules.num_players):
        if table.face_down[player]:
            return player
    return NOBODY


@kernel
def _list_branches(node: Table) -> None:
    table = node.table
    needs_first_discard = table.phase == OPENING and table.discard == EMPTY
    if node.action == NO_ACTION and table.phase != REVEAL and not needs_first_discard:
        node.player, node.legal = TERMINAL if table.phase == OVER else table.to_move, legal_actions(table)
        return
    for outcome in range(OUTCOMES):
        node.odds[outcome] = 0
    if node.card != UNKNOWN:
        for lot in range(LOTS):
            node.odds[STARTS + _starter(node, lot)] += 1
        for outcome in range(STARTS, OUTCOMES):
            node.odds[outcome] /= LOTS
    elif node.action == DRAW or needs_first_discard:
        draw_odds(table, node.odds)
    else:
        flip_odds(table, node.odds)
    node.player, node.legal = CHANCE, 0
    for outcome in range(OUTCOMES):
        node.legal |= (node.odds[outcome] > 0) << outcome
