"""What a checkpoint says of a policy network. Importing this needs no torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from skyjo_agents.policy.slot_encoder import SLOT_INPUTS, SlotEncoder
from skyjo_agents.support.validation import Address, Keywords
from skyjo_env.engine.observation import Observation, observation_size
from skyjo_env.engine.state import ACTIONS

USER_POLICY, USER_SB3 = "user-policy", "user-sb3"


@dataclass(frozen=True)
class PolicyArchitecture:
    """Of a built-in network of `--algo ppo`, whose layers are stored as `[inputs, outputs]`."""

    network: Literal["symmetric", "mlp"]
    width: Annotated[int, Field(ge=8, le=2048)]
    observation: Observation = "full"

    def shapes(self, players: int) -> dict[str, tuple[int, ...]]:
        width, slot, inputs = self.width, self.width // 4, observation_size(players, self.observation)
        layers = {"first": (inputs, width), "second": (width, width), "value": (width, 1)}
        if self.network == "mlp":
            layers["action_logits"] = width, ACTIONS
        else:
            layers |= {"slot": (SLOT_INPUTS, slot), "first": (slot + SlotEncoder(players, inputs).table_inputs, width)}
            layers |= {"context": (width, slot), "slot_in_context": (slot, slot)}
            layers |= {"slot_logits": (slot, 2), "pile_logits": (width, 2)}
        weights = {f"{name}.weight": shape for name, shape in layers.items()}
        return weights | {f"{name}.bias": shape[1:] for name, shape in layers.items()}


@dataclass(frozen=True, kw_only=True)
class UserPolicyArchitecture:
    model: Address
    model_args: Keywords
    observation: Observation = "full"
