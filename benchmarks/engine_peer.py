"""rlskyjo's steps a second, as JSON. `engine.py` runs this in the peer's own environment.

Random actions are chosen in a first pass and replayed in the timed ones, so that only the game is timed.
"""

import json
import time

import numpy as np
from rlskyjo.environment import skyjo_env
from rlskyjo.game.skyjo import SkyjoGame

PLAYERS, ROUNDS, REPEATS = 4, 100, 5
generator = np.random.default_rng(0)


def play_raw(game, actions, observe, choose=False):
    game.set_seed(0)
    script = iter(actions)
    for _ in range(ROUNDS):
        game.reset()
        while not game.is_terminated:
            player = game.expected_action[0]
            if observe:
                _, mask = game.collect_observation(player)
            if choose:
                actions.append(int(generator.choice(np.flatnonzero(mask))))
            game.act(player, next(script))


def play_aec(env, actions, choose=False):
    env.seed(0)
    script = iter(actions)
    for _ in range(ROUNDS):
        env.reset()
        for _ in env.agent_iter():
            observation, _, done, _ = env.last()
            if choose:
                actions.append(None if done else int(generator.choice(np.flatnonzero(observation["action_mask"]))))
            env.step(next(script))


def rate(play, actions):
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        play()
        seconds.append(time.process_time() - start)
    return len(actions) / min(seconds)


def main():
    game, moves = SkyjoGame(num_players=PLAYERS), []
    play_raw(game, moves, observe=True, choose=True)
    env, steps = skyjo_env.env(num_players=PLAYERS), []
    play_aec(env, steps, choose=True)
    rates = {
        "raw": rate(lambda: play_raw(game, moves, observe=False), moves),
        "observed": rate(lambda: play_raw(game, moves, observe=True), moves),
        "aec": rate(lambda: play_aec(env, steps), steps),
    }
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
