import numpy as np
import pytest

from skyjo_env import Batch, Bot, Rules
from skyjo_env.records.integrity import check_games


def played(rules, steps):
    batch, bot = Batch(rules, 12, seed=1), Bot("random", 0)
    batch.reset()
    for _ in range(steps):
        batch.step(bot.act_batch(batch.views()))
        yield batch


@pytest.mark.parametrize("rules", [Rules(target_score=60), Rules(num_players=8, clear_rows=True), Rules.mini()])
def test_real_games_pass(rules):
    reshuffled = False
    for step, batch in enumerate(played(rules, 420)):
        if step % 7 == 0:
            check_games(batch.games, [Rules(num_players=3), rules])
            reshuffled |= batch.games["table"]["reshuffled"].any()
    assert reshuffled or rules.num_players == 2


@pytest.mark.parametrize(
    ("part", "name"),
    [
        *[("table", name) for name in ("to_move", "phase", "finisher", "grid", "face_down", "unseen", "pile_size")],
        *[("secret", name) for name in ("dealt", "size", "cards", "pile")],
    ],
)
@pytest.mark.parametrize("value", [-7, 100])
@pytest.mark.parametrize("rules", [Rules(), Rules.mini()], ids=["standard", "mini"])
def test_a_damaged_game_is_named(part, name, value, rules):
    *_, batch = played(rules, 9 if rules.with_replacement else 15)
    batch.games["secret"]["stacked"][3] += name == "pile" and rules.with_replacement  # or no card there is decided
    batch.games[part][name][3] = value
    with pytest.raises(ValueError, match="saved game 3 is not a possible one"):
        check_games(batch.games, [rules])


def test_other_rules_and_noise_are_refused():
    *_, batch = played(Rules(), 1)
    noise = np.frombuffer(np.random.default_rng(0).bytes(batch.games.nbytes), batch.games.dtype)
    for games, rules in (batch.games, Rules(num_players=3)), (noise, Rules()):
        with pytest.raises(ValueError, match="saved game 0"):
            check_games(games, [rules])
