"""The advice page's back end, which advises on a game with real cards and follows the moves that the user enters."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictInt

from skyjo_agents.analysis import advise
from skyjo_agents.analysis.judge import Option, load_judge, ranking_points, seat_chances
from skyjo_agents.analysis.positions import finisher_of, phase_of
from skyjo_agents.loading import default_judge
from skyjo_agents.support.validation import validated
from skyjo_agents.web.events import Event
from skyjo_agents.web.frames import SYMBOLS, Json, frame, round_end_frame, shown_grids
from skyjo_env import DRAW, EMPTY, HIDDEN, Game, Phase, Position, Rules, View, checks
from skyjo_env.engine.state import HIGHEST, LOWEST, OPENING_FLIPS, ROWS, SLOTS, Array
from skyjo_env.position import Place

Card = Annotated[StrictInt, Field(ge=LOWEST, le=HIGHEST)]
_MEANINGS: dict[object, int] = {symbol: card for card, symbol in SYMBOLS.items()}


@dataclass(frozen=True)
class EditedPosition:
    """A position as the browser's editor holds it. It may be impossible, and the server never stores it.

    The phase and the finisher are left out, since they follow from the cards.
    """

    rules: dict[str, Any]
    grids: list[list[Card | Literal["?"] | None]]
    totals: list[StrictInt]
    discard: Card | None
    held: Card | None = None
    taken: StrictBool = False  # whether the held card was taken from the discard pile
    to_move: StrictInt = 0  # ignored during the opening, which goes in the order of the seats
    starter: StrictInt | None = None
    buried: list[Card] = field(default_factory=list)
    pile: list[Card] | None = None
    round: StrictInt = 0
    turns: StrictInt = 0

    @classmethod
    def of(cls, position: Position, rules: Rules) -> Self:
        """Convert a `Position` to the form that the browser's position editor sends and receives."""
        same = "totals", "discard", "held", "to_move", "starter", "buried", "pile", "round", "turns"
        content = {name: getattr(position, name) for name in same}
        if position.phase is Phase.OPENING and position.starter is not None:
            content["to_move"] = position.starter
        taken = position.phase is Phase.HOLDING_TAKEN
        content |= {"rules": rules.as_dict(), "grids": shown_grids(position.grids, rules), "taken": taken}
        return validated(cls, content, "the position")

    @classmethod
    def of_view(cls, view: View) -> Self:
        return cls.of(Position.of(view), view.rules)

    def view(self) -> View:
        """Return the `View` of the player to move, or raise `ImpossiblePosition` with the cards or totals at fault."""
        rules = Rules.from_keywords(self.rules | {"num_players": len(self.grids)})
        mover = checks.integer("to_move", self.to_move, 0, rules.num_players - 1)
        grids = [[card if isinstance(card, int) else _MEANINGS[card] for card in grid] for grid in self.grids]
        grids = [grid + [EMPTY] * (SLOTS - rules.slots) for grid in grids]
        turned = [rules.slots - grid.count(HIDDEN) for grid in grids]
        if self.held is None and min(turned) < OPENING_FLIPS and max(turned) <= OPENING_FLIPS:
            mover = next(seat for seat, count in enumerate(turned) if count < OPENING_FLIPS)
        content = {name: value for name, value in vars(self).items() if name not in ("rules", "grids", "taken")}
        content["to_move"] = mover
        phase = Phase.HOLDING_TAKEN if self.taken else phase_of(grids[mover], self.held, rules)
        # The count of turns survives an edit of the cards or the rules, so clamp it to what they now allow.
        content["turns"] = 0 if phase is Phase.OPENING else min(self.turns, rules.max_turns * rules.num_players - 1)
        return Position(grids, phase=phase, finisher=finisher_of(grids, mover), **content).view(rules)


def advice_page(view: View) -> Json:
    """Return the JSON that the advice page shows for a position: its cards, ranked moves and win probabilities."""
    judge = load_judge(None, view)
    advice = advise(view, judge=judge)
    options = [Option(move.action, move.win_probability, move.margin) for move in advice.moves]
    return {
        "frame": frame(view, None),
        "judge": default_judge(view),
        "moves": [asdict(move) for move in advice.moves],
        "ranking_points": ranking_points(judge, options),
        "chances": seat_chances(judge, view, options[0]),
    }


def follow(view: View, action: int, cards: list[int], places: list[Place] | None = None) -> Json:
    """Apply a move that the user made in a game with physical cards, and return the resulting position as JSON.

    `cards` are the cards that the user has entered for the move: the one that it drew or showed, and at a round's end
    all that were still face down. `places` says where each card lies, in a slot or in the hand, so that it stays there
    even if the position is edited. While a card is missing, or is refused because none of its value is left, the
    reply's `needs` names the next place to ask about.
    """
    asked = _asked_places(view, action)
    entered = zip(asked if places is None else places, cards, strict=False)
    known = {place: card for place, card in entered if place in asked}
    refused = _refused_places(view, action, known)
    reply: Json = {"places": list(known), "cards": list(known.values())}
    if needed := [place for place in asked if place not in known] + refused:
        return reply | {"needs": needed[0], "refused": refused, "frame": _frame_so_far(view, action, known)}
    after = view.after(action, known.get(_own_place(view, action)))
    if after.phase is Phase.REVEAL:
        return reply | _round_end(view, action, known)
    told = _told(Event.of(view, _with(view, known), action))
    return reply | {"position": asdict(EditedPosition.of_view(after)), "told": told}


def _own_place(view: View, action: int) -> Place:
    """Return where the card that `action` reveals lies: in the player's hand for a draw, or else in a slot."""
    return Place("held") if action == DRAW else Place("grid", view.player, action % SLOTS)


def _odds(view: View, action: int) -> Array:
    return view.draw_odds if action == DRAW else view.flip_odds


def _asked_places(view: View, action: int) -> list[Place]:
    """Return where the cards lie whose values the user must type in for this move, each a slot or the hand.

    They are the card that the move reveals and, if it ends the round, all face-down cards. They do not depend on the
    cards' values, so the move is tried with any possible card.
    """
    own = [_own_place(view, action)] if view.shows_card(action) else []
    after = view.after(action, LOWEST + int(_odds(view, action).argmax()))
    return own + (sorted(_face_down(after), key=_reading_order) if after.phase is Phase.REVEAL else [])


def _refused_places(view: View, action: int, known: dict[Place, int]) -> list[Place]:
    """Return the places, each a slot or the hand, for which the user has entered an impossible card.

    A card is impossible if no unseen card of its value is left. `known` maps each place to the card entered for it.
    """
    odds = _odds(view, action)
    unseen = view.tables[0]["unseen"]
    used_up = action != DRAW and not view.rules.with_replacement  # a draw shows one card only
    taken: Counter[int] = Counter()
    refused = []
    for place, card in known.items():
        taken[card] += 1
        if not odds[card - LOWEST] or (used_up and taken[card] > unseen[card - LOWEST]):
            refused.append(place)
    return refused


def _frame_so_far(view: View, action: int, known: dict[Place, int]) -> Json:
    """Return the JSON from which the page draws the game, with the cards that the user has entered so far.

    The move is shown as made once the user has entered a possible value for the card that it reveals, if it reveals
    one.
    """
    own = _own_place(view, action)
    if not view.shows_card(action) or (own in known and own not in _refused_places(view, action, known)):
        view = view.after(action, known.get(own))
    held = known.get(Place("held"), view.held)
    return frame(view, None) | {"grids": shown_grids(_with(view, known), view.rules), "held": held}


def _round_end(view: View, action: int, known: dict[Place, int]) -> Json:
    """Play a round's last move, and score the round with the face-down cards that the user entered in `known`.

    Returns JSON with the scored round for the page to draw, and the next round's position if there is one.
    """
    game = Game.from_key(view.rules, 0, [known[place] for place in _face_down(view)], view)
    event = Event.of(view, game.cards, action)
    game.step(action)
    reply = {"frame": round_end_frame(event, game.rounds[-1]), "winners": game.winners, "told": _told(event)}
    if game.player is None:
        return reply
    # The engine's deal is a placeholder: the user enters the real one.
    dealt = EditedPosition.of_view(game.view(game.player))
    return reply | {"position": asdict(replace(dealt, discard=None))}


def _face_down(view: View) -> list[Place]:
    return [
        Place("grid", seat, slot)
        for seat, grid in enumerate(view.grids)
        for slot, card in enumerate(grid)
        if card == HIDDEN
    ]


def _reading_order(place: Place) -> tuple[int, int, int]:
    """Return a sort key that orders grid slots by player and then row by row, as the user enters their cards."""
    column, row = divmod(place.slot or 0, ROWS)
    return place.player or 0, row, column


def _with(view: View, known: dict[Place, int]) -> list[list[int]]:
    """Return the players' grids, with the cards that the user entered in `known` in place of face-down ones."""
    return [
        [known.get(Place("grid", seat, slot), card) if card == HIDDEN else card for slot, card in enumerate(grid)]
        for seat, grid in enumerate(view.grids)
    ]


def _told(event: Event) -> Json | None:
    """Return a move's seat and its description in words, for the page to show, or None if it has no description."""
    return {"seat": event.seat, "text": event.text} if event.text else None
