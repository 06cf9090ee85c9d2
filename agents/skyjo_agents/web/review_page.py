"""The JSON of the page that reviews a match, with the cards to draw before each move and at each round's end."""

import dataclasses

from skyjo_agents.analysis import Decision, review
from skyjo_agents.web.events import Event
from skyjo_agents.web.frames import Json, frame, round_end_frame
from skyjo_agents.web.match_state import MatchState
from skyjo_env import Game, View, checks

DIGITS = 4
_OF_A_MOVE = "action", "words", "best_action", "best_words", "cost", "points", "ranked_by_points", "mistaken"


def review_page(ended: MatchState) -> Json:
    """Review a match that has ended, and return the JSON that the page steps through."""
    game = ended.game
    result = review(game)
    rounds = iter(game.rounds)
    chances = [move.chances for move in result.decisions] + [tuple(split.result for split in result.splits)]
    steps: list[Json] = []
    step_of_move = []
    last = None
    for move, (before, action) in zip(result.decisions, game.replay(), strict=True):
        step_of_move.append(len(steps))
        steps.append(_step(frame(move.view, last), move.number, chances, move))
        last = Event.of(move.view, before.cards, action)
        if last.ends_round:
            steps.append(_step(round_end_frame(last, next(rounds)), move.number + 1, chances))
            last = None
    if not ended.shows_scores:  # the match stopped within a round
        steps.append(_step(ended.frame(), len(result.decisions), chances))
    return ended.outline() | {
        "steps": steps,
        "players": [
            {
                **dataclasses.asdict(split),
                "skill": split.skill,
                "luck": split.luck,
                "costliest": [step_of_move[move.number] for move in result.costliest(player=seat)],
            }
            for seat, split in enumerate(result.splits)
        ],
    }


def _step(shown: Json, moves_made: int, chances: list[tuple[float, ...]], move: Decision | None = None) -> Json:
    step = {"frame": shown, "moves_made": moves_made, "chances": [round(each, DIGITS) for each in chances[moves_made]]}
    if move:
        step["move"] = {name: getattr(move, name) for name in _OF_A_MOVE} | {
            "chance": round(move.options[move.action], DIGITS),
            "best_chance": round(move.options[move.best_action], DIGITS),
            "ranking_points": move.ranking_points,
        }
    return step


def view_after(game: Game, moves_made: int) -> View:
    """Return the view of the player to move after this many moves of the match.

    At the end of a finished match, return the view before the last move.
    """
    checks.integer("the number of moves", moves_made, 0, len(game.actions))
    view = game.view(game.player or 0)
    if moves_made < len(game.actions) or game.over:
        for number, (before, _) in enumerate(game.replay()):
            view = before.view(before.player or 0)
            if number == moves_made:
                break
    if view.to_move is None:
        raise ValueError("nobody has a move in this record")
    return view
