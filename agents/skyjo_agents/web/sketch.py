"""A position as the advice page holds it. It may be impossible, and the server keeps nothing of it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictInt

from skyjo_agents.analysis.positions import finisher_of, phase_of
from skyjo_agents.support.validation import validated
from skyjo_agents.web.frames import SYMBOLS, shown_grids
from skyjo_env import EMPTY, HIDDEN, Phase, Position, Rules, View, checks
from skyjo_env.engine.state import HIGHEST, LOWEST, OPENING_FLIPS, SLOTS

Card = Annotated[StrictInt, Field(ge=LOWEST, le=HIGHEST)]
_MEANINGS: dict[object, int] = {symbol: card for card, symbol in SYMBOLS.items()}


@dataclass(frozen=True)
class Sketch:
    """As a `Position`, less what follows from the cards."""

    rules: dict[str, Any]
    grids: list[list[Card | Literal["?"] | None]]
    totals: list[StrictInt]
    discard: Card | None
    held: Card | None = None
    taken: StrictBool = False  # whether the held card is the discard's
    to_move: StrictInt = 0  # once the opening is over, since that goes by seat
    starter: StrictInt | None = None
    buried: list[Card] = field(default_factory=list)
    pile: list[Card] | None = None
    round: StrictInt = 0
    turns: StrictInt = 0

    @classmethod
    def of(cls, position: Position, rules: Rules) -> Self:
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
        """The mover's. Raises ImpossiblePosition with the places to mark."""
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
        return Position(grids, phase=phase, finisher=finisher_of(grids, mover), **content).view(rules)
