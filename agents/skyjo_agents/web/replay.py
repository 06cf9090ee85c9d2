"""A review as the page steps through it: a frame before each move, and one at each round's end."""

import dataclasses

from skyjo_agents.analysis import Decision, review
from skyjo_agents.analysis.judge import Judge
from skyjo_agents.web.events import Event
from skyjo_agents.web.frames import Json, frame, round_end_frame, score_sheet
from skyjo_env import Game

MOVES_LISTED = 5  # for each player
DIGITS = 4


def review_page(game: Game, names: list[str], judge: Judge) -> Json:
    result = review(game, judge=judge)
    rounds = iter(game.rounds)
    chances = [move.chances for move in result.decisions] + [tuple(split.result for split in result.splits)]
    steps: list[Json] = []
    step_of_move = []
    last = None
    for move, (before, action) in zip(result.decisions, game.replay(), strict=True):
        step_of_move.append(len(steps))
        steps.append(_step(frame(move.view, last), chances[move.number], move))
        last = Event.of(before, action)
        if last.ends_round:
            steps.append(_step(round_end_frame(last, next(rounds)), chances[move.number + 1]))
            last = None
    if not game.over or next(rounds, None):  # the record stops early, or at a forfeit
        steps.append(_step(frame(game.view(game.player or 0), last), chances[-1]))
    return {
        "names": names,
        "rules": vars(game.rules),
        "sheet": score_sheet(game),
        "winners": game.winners,
        "steps": steps,
        "players": [
            {
                **dataclasses.asdict(split),
                "skill": split.skill,
                "luck": split.luck,
                "costliest": [step_of_move[move.number] for move in result.costliest(MOVES_LISTED, seat)],
            }
            for seat, split in enumerate(result.splits)
        ],
    }


def _step(shown: Json, chances: tuple[float, ...], move: Decision | None = None) -> Json:
    step: Json = {"frame": shown, "chances": [round(chance, DIGITS) for chance in chances]}
    if move:
        step["move"] = {name: getattr(move, name) for name in ("number", "action", "words", "best_words", "cost")}
        step["hints"] = [[action, round(chance, DIGITS)] for action, chance in move.options.items()]
    return step
