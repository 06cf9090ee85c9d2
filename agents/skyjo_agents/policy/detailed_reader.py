"""The hand-crafted input features of `TableNetwork`: those of `TableEncoder`, and some more."""

from types import ModuleType

from skyjo_agents.policy.table_encoder import HIGHEST, PLAYER_INPUTS, SLOTS, Array, Reading, TokenReader
from skyjo_env import Rules

DETAILED_PLAYER_INPUTS = PLAYER_INPUTS + 2
GOOD_CARD = 4  # a higher one is usually replaced before the round ends


class DetailedReader(TokenReader):
    """Computes the hand-crafted input features of `TableNetwork`: those of `TokenReader`, and some more."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self.slot_inputs += 6 + 4 * len(self.mate_slots)

    def reading(self, xp: ModuleType, arrays: dict[str, Array]) -> Reading:
        """Return the object that computes the features of one batch of observations, in numpy or torch (`xp`)."""
        return DetailedReading(xp, self.parts, arrays)


class DetailedReading(Reading):
    """Computes one batch's input features: those of `Reading`, and some more.

    The further features say which cards are worth replacing, how many cards of each column or row are face down, and
    what the observer would risk by finishing the round.
    """

    def __init__(self, xp: ModuleType, parts: dict[str, slice], arrays: dict[str, Array]) -> None:
        super().__init__(xp, parts, arrays)
        grids = self.tokens["cards"].reshape(self.num_players, SLOTS, -1)
        self.face_up = (grids * (grids <= HIGHEST)).clip(0)  # [players, 12], with 0 for any other slot
        self.highest = xp.amax(self.face_up, 1)

    def players(self) -> Array:
        """Return each player's features, with two more than `Reading` gives.

        Those are the player's highest face-up card, and the sum of what their face-up cards exceed `GOOD_CARD` by.
        """
        excess = (self.face_up - GOOD_CARD).clip(0).sum(1)
        return self.xp.concatenate([super().players(), self.stack([self.highest / 6 - 1, excess / 12])], 1)

    def slots(self) -> Array:
        """Return the features of each of the observer's twelve card slots, `[12, features, batch]`.

        They extend those of the base class `Reading`. The additions include whether replacing or flipping the slot's
        card would end the round, the observer's expected lead in points over the best opponent in that case, and how
        many other cards in the slot's column or row are face down.
        """
        xp = self.xp
        basic = super().slots()
        value, gain, hidden = basic[:, 0], basic[:, 1], basic[:, 2]  # the first two are in units of six points
        cards = self.tokens["cards"][:SLOTS]

        lead = xp.amin(self.expected[1:], 0) - self.expected[0]  # over the best opponent, in points
        lead_after = xp.tanh((lead + 6 * gain) / 5)  # once the card in play lies in this slot
        has_finisher = self.as_float(self.tokens["finisher"][0] >= 0)
        finishes = hidden * self.as_float(self.face_down[0] == 1) * (1 - has_finisher)
        features = [finishes, finishes * xp.tanh(lead / 5), finishes * lead_after, has_finisher * lead_after]
        gift = (self.highest[1] / 6 - value).clip(0)  # what the next player could gain with this slot's card
        features += [gift * (cards <= HIGHEST) / 2, self.as_float(cards == self.highest[0]) / 2]

        alike = (cards == self.in_play) & (cards <= HIGHEST)
        for first, second in self.arrays["mate_slots"]:
            hidden_mates = hidden[first] + hidden[second]
            features += [self.as_float(hidden_mates == count) / 2 for count in (1, 2)]
            features += [abs(value[first] - value[second]) / 2, hidden_mates * (alike[first] | alike[second])]
        return xp.concatenate([basic, self.stack(features)], 1)
