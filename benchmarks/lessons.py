"""The usual advice of rules guides, held against the champion's values. Prints the table of docs/lessons.md.

In the champion's own matches, each piece of advice names the moves that it allows wherever it has something to say.
Its cost there is the champion's best move less the best allowed one.
"""

import cyclopts
import numpy as np

import skyjo_agents
from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, TAKE, Game, Phase, Rules

SEED = 5401
ADVICE = {}


def advice(words, *phases):
    def register(allowed):
        ADVICE[words] = lambda view: allowed(view, view.grids[view.player]) if view.phase in phases else None

    return register


HOLDING = Phase.HOLDING_DRAWN, Phase.HOLDING_TAKEN


def places(view):
    return {action for action in view.legal_actions if action < FLIP}


def mates(grid, slot):
    return [grid[other] for other in range(slot - slot % 3, slot - slot % 3 + 3) if other != slot]


def lining_up(grid, card, count):
    """The slots in which `card` would join `count` of its like."""
    return {slot for slot in range(12) if grid[slot] not in (card, EMPTY) and mates(grid, slot).count(card) == count}


@advice("Keep a drawn negative card", Phase.HOLDING_DRAWN)
def _(view, grid):
    return view.held < 0 and places(view)


@advice("Keep a drawn 0 to 3", Phase.HOLDING_DRAWN)
def _(view, grid):
    return 0 <= view.held <= 3 and places(view)


@advice("Rather keep a drawn 4 than gamble", Phase.HOLDING_DRAWN)
def _(view, grid):
    return view.held == 4 and places(view)


@advice("Rather keep a drawn 5 or 6 than gamble", Phase.HOLDING_DRAWN)
def _(view, grid):
    return view.held in (5, 6) and places(view)


@advice("With a 4 or less, replace a 10 to 12 first", *HOLDING)
def _(view, grid):
    return view.held <= 4 and {slot for slot in range(12) if 10 <= grid[slot] <= 12}


@advice("...and above all one that is not in a pair", *HOLDING)
def _(view, grid):
    return view.held <= 4 and {s for s in range(12) if 10 <= grid[s] <= 12 and grid[s] not in mates(grid, s)}


@advice("Complete a column of positive cards", *HOLDING)
def _(view, grid):
    return view.held > 0 and lining_up(grid, view.held, 2)


@advice("Never complete a column of negative cards", *HOLDING)
def _(view, grid):
    clearing = lining_up(grid, view.held, 2)
    return view.held < 0 and clearing and set(view.legal_actions) - clearing


@advice("Pair up a drawn 8 to 12", Phase.HOLDING_DRAWN)
def _(view, grid):
    return view.held >= 8 and not lining_up(grid, view.held, 2) and lining_up(grid, view.held, 1)


@advice("Pair up a drawn 3 to 7", Phase.HOLDING_DRAWN)
def _(view, grid):
    return 3 <= view.held <= 7 and not lining_up(grid, view.held, 2) and lining_up(grid, view.held, 1)


@advice("Take a discard of 2 or less, or one that completes a column", Phase.CHOOSING)
def _(view, grid):
    return (view.discard <= 2 or lining_up(grid, view.discard, 2)) and {TAKE}


@advice("Take no other discard", Phase.CHOOSING)
def _(view, grid):
    return view.discard > 2 and not lining_up(grid, view.discard, 2) and {DRAW}


def finishing(view, grid):
    """The moves that finish, and by how much the mover's grid is then likely to be the lowest."""
    if view.finisher is not None or grid.count(HIDDEN) != 1:
        return set(), 0
    sums = [sum(5 if card == HIDDEN else card for card in cards if card != EMPTY) for cards in view.grids]
    own = sums.pop(view.player)
    return {grid.index(HIDDEN), FLIP + grid.index(HIDDEN)} & set(view.legal_actions), min(sums) - own


@advice("Do not finish when another grid looks lower", *HOLDING)
def _(view, grid):
    moves, lead = finishing(view, grid)
    return lead < 0 and set(view.legal_actions) - moves


@advice("Finish when yours looks lowest by 5 or more", *HOLDING)
def _(view, grid):
    moves, lead = finishing(view, grid)
    return lead >= 5 and moves


def costs(players, matches):
    """For each piece of advice, a row for each position: whether the champion agrees, and the cost in both values."""
    champion, found = skyjo_agents.load("champion"), {words: [] for words in ADVICE}
    for match in range(matches):
        game = Game(Rules(num_players=players), SEED, match=match, purpose="evaluate")
        while not game.over:
            view = game.view(game.player)
            moves = champion.move_values(view)
            for words, allowed_in in ADVICE.items():
                if allowed := allowed_in(view):
                    best, obedient = moves[0], next(move for move in moves if move.action in allowed)
                    found[words].append((best is obedient, *np.subtract(best[1:], obedient[1:])))
            game.step(moves[0].action)
    return found


def main(*, players: int = 2, matches: int = 200):
    print("| advice | positions | the champion agrees | chance of winning lost where it does not | points lost |")
    print("|---" * 5 + "|")
    for words, rows in costs(players, matches).items():
        rows = np.array(rows).reshape(-1, 3)
        agreed, others = rows[:, 0].sum() / max(len(rows), 1), rows[rows[:, 0] == 0]
        lost = f"{others[:, 1].mean():.1%} | {others[:, 2].mean():.1f}" if len(others) else "– | –"
        print(f"| {words} | {len(rows):,} | {agreed:.0%} | {lost} |")


if __name__ == "__main__":
    cyclopts.run(main)
