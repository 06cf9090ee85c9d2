"""`TableNetwork`: the default network of `sarsa` and `ppo`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from skyjo_agents.policy.detailed_reader import DETAILED_PLAYER_INPUTS, DetailedReader
from skyjo_agents.policy.table_encoder import (
    CARDS_IN_PLAY,
    DRAW_ODDS,
    LINE_CARDS,
    LINE_INPUTS,
    MATCH_STANDING,
    SHARED_INPUTS,
    SLOTS,
    TokenReader,
    look_up,
)
from skyjo_env import Rules

# Returns are mostly luck, and a network fits luck with any input that tells positions apart. So the inputs that seldom
# matter are scaled down, those that decide most moves are scaled up, and the weights start small. Checkpoints depend on
# the first four numbers.
ONE_HOT_SCALE = 0.1
MINOR_SCALE = 0.05
SLOT_SCALE = 2.5
OUTPUT_SCALE = 0.4  # actions differ far less than positions do
HIDDEN_GAIN = 0.6
OUTPUT_GAIN = 0.1


class TableNetwork(nn.Module):
    """A network that maps the "tokens" observation (the game's state as small integers) to action scores and a value.

    It reads the hand-crafted features of `TableEncoder`, and further ones about ending the round and about the grid's
    columns. The observer's twelve card slots share their weights. Each slot scores its two actions, putting the held
    card there and flipping the slot's card, gated by a vector for the whole game. So reordering a grid's columns, or
    the cards within one, only reorders the outputs. The weights have the same shapes for any number of players.

    Args:
        rules: The rules of the game.
        inputs: The length of an observation. Unused, but every model's constructor takes it.
        width: The length of the whole game's vector. A column, an opponent and a slot each get half as many units.

    Example:
        >>> import torch
        >>> from skyjo_env import Batch, Rules
        >>> tokens = Batch(Rules(), 8, seed=0, observation="tokens").reset().observation
        >>> logits, value = TableNetwork(Rules(), tokens.shape[1])(torch.from_numpy(tokens))
        >>> list(logits.shape), list(value.shape)
        ([8, 26], [8])
    """

    line_inputs: Tensor
    scales: Tensor

    def __init__(self, rules: Rules, inputs: int, width: int = 64) -> None:
        super().__init__()
        self.width = width
        self.clear_rows = rules.clear_rows
        self.reader = DetailedReader(rules)
        half = width // 2
        player = half + DETAILED_PLAYER_INPUTS
        self.line = _linear(LINE_INPUTS, half)
        self.grid = _linear(half, half)
        self.rival = _linear(player, half)
        self.slot = _linear(self.reader.slot_inputs, half)
        self.table = _linear(2 * player + 2 * half + SHARED_INPUTS, width)
        self.context = _linear(width, 2 * half)
        self.slot_in_context = _linear(half, half)
        self.slot_outputs = _linear(half, 2, OUTPUT_GAIN)
        self.table_outputs = _linear(width, 3, OUTPUT_GAIN)

        line_inputs = self.reader.line_inputs.clone()
        line_inputs[:, LINE_CARDS] *= ONE_HOT_SCALE
        self.register_buffer("line_inputs", line_inputs, persistent=False)
        scales = _feature_scales(self.reader)
        self._feature_shapes = [each.shape for each in scales]
        self.register_buffer("scales", torch.cat([each.flatten() for each in scales]), persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Score every action and value the position.

        Args:
            x: Tokens, `[batch, n]`, as bytes or floats.

        Returns:
            The actions' logits or advantages, `[batch, 26]`, and the value, `[batch]`. No action is masked.
        """
        return self.from_features(self.features(x))

    def features(self, x: Tensor) -> Tensor:
        """Compute the network's hand-crafted input features, which is the first half of `forward`.

        They depend on no weight, so a trainer can compute them once in the rollout and reuse them in the update.

        Args:
            x: Tokens, `[batch, n]`, as bytes or floats.

        Returns:
            A tensor `[batch, features]` for `from_features`.
        """
        return torch.cat([each.flatten(1).type_as(self.scales) for each in self.reader(x)], 1) * self.scales

    def from_features(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the actions' outputs and the value from precomputed features, which is the second half of `forward`.

        Args:
            features: What `features` returned.

        Returns:
            What `forward` returns.
        """
        parts = features.split([shape.numel() for shape in self._feature_shapes], 1)
        lines, players, shared, slots = (
            part.unflatten(1, shape) for part, shape in zip(parts, self._feature_shapes, strict=True)
        )
        grids = self.grid(look_up(silu(self.line(self.line_inputs)), lines.long()).sum(2))
        players = torch.cat([grids, players], 2)
        rivals = silu(self.rival(players[:, 1:])).amax(1)
        slots = silu(self.slot(slots))
        table = silu(self.table(torch.cat([players[:, :2].flatten(1), rivals, slots.amax(1), shared], 1)))

        shift, gate = self.context(table)[:, None].chunk(2, 2)
        slots = silu(torch.addcmul(shift, self.slot_in_context(slots), 1 + gate))
        place_and_flip = self.slot_outputs(slots).transpose(1, 2).flatten(1)
        piles, value = self.table_outputs(table).split([2, 1], 1)
        return OUTPUT_SCALE * torch.cat([place_and_flip, piles], 1), value[:, 0]


def _linear(inputs: int, outputs: int, gain: float = HIDDEN_GAIN) -> nn.Linear:
    """Return a layer whose weights are `gain` times torch's usual ones."""
    layer = nn.Linear(inputs, outputs)
    layer.weight.data *= gain
    layer.bias.data *= gain
    return layer


def _feature_scales(reader: TokenReader) -> list[Tensor]:
    """Return the constant by which each input feature is multiplied, in the order and shapes of `TableFeatures`."""
    lines = torch.ones(reader.num_players, reader.line_slots.shape[1])  # these are indices
    players = torch.ones(reader.num_players, DETAILED_PLAYER_INPUTS)
    players[:, MATCH_STANDING] = MINOR_SCALE
    shared = torch.ones(SHARED_INPUTS)
    shared[CARDS_IN_PLAY] = ONE_HOT_SCALE
    shared[DRAW_ODDS] = MINOR_SCALE
    slots = torch.full((SLOTS, reader.slot_inputs), SLOT_SCALE)
    return [lines, players, shared, slots]
