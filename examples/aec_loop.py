"""PettingZoo's standard agent loop, in which four players make random legal moves until the match ends."""

import skyjo_env


def main(seed: int = 0) -> dict[str, float]:
    """Play one match, print its final table, and return each agent's sum of rewards."""
    env = skyjo_env.env(num_players=4, render_mode="ansi")
    env.reset(seed=seed)
    returns = dict.fromkeys(env.agents, 0.0)
    for number, agent in enumerate(env.agents):
        env.action_space(agent).seed(seed + number)

    for agent in env.agent_iter():
        observation, reward, terminated, truncated, _ = env.last()
        returns[agent] += reward  # the sum of this agent's rewards since its last move
        if terminated or truncated:
            env.step(None)
        else:
            env.step(env.action_space(agent).sample(mask=observation["action_mask"]))

    print(env.render())
    print("winners:", *env.unwrapped.game.winners)
    return returns


if __name__ == "__main__":
    print("returns:", {agent: round(value, 2) for agent, value in main().items()})
