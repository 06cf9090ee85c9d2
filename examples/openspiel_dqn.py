"""OpenSpiel's DQN learns single rounds against our `greedy`, and is then measured in our arena."""

import pyspiel
from open_spiel.python import rl_environment
from open_spiel.python.pytorch.dqn import DQN

import skyjo_agents
from skyjo_env import Rules
from skyjo_env.openspiel import AgentBot, OpenSpielAgent, load_game

RULES = Rules(max_rounds=1, max_turns=30)  # a new learner stalls, and long rounds would fill its replay buffer


class DQNBot(pyspiel.Bot):
    """Observations begin with the observer's own grid, so one network serves every seat."""

    def __init__(self, dqn):
        super().__init__()
        self.dqn = dqn

    def step(self, state):
        return self.dqn.act_epsilon_greedy(state.observation_tensor(), state.legal_actions(), epsilon=0)[0]


def train(rounds: int = 2000, seed: int = 1) -> OpenSpielAgent:
    env, opponent = rl_environment.Environment(load_game(RULES, reward="margin")), AgentBot("greedy")
    env.seed(seed)
    dqn = DQN(
        player_id=0,
        state_representation_size=env.observation_spec()["info_state"][0],
        num_actions=env.action_spec()["num_actions"],
        hidden_layers_sizes=[64, 64],
        optimizer_str="adam",
        learning_rate=1e-3,
        replay_buffer_capacity=50_000,
        update_target_network_every=500,
        epsilon_decay_duration=10 * rounds,
        epsilon_decay_schedule_str="linear",
        discount_factor=0.98,
        seed=seed,
    )
    for _ in range(rounds):
        time_step = env.reset()
        while not time_step.last():
            learners_turn = time_step.current_player() == dqn.player_id
            time_step = env.step([dqn.step(time_step).action if learners_turn else opponent.step(env.get_state)])
        dqn.step(time_step)  # for the reward
    return OpenSpielAgent(lambda game, player, seed: DQNBot(dqn), name="dqn")


if __name__ == "__main__":
    for result in skyjo_agents.evaluate(train(), ["random", "greedy"], matches=500, rules=RULES, luck=False).results:
        print(result.opponent, "{:.1%} ({:.1%} to {:.1%}) won".format(result.win_rate, *result.win_rate_ci))
