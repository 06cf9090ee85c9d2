"""The agents that play by a policy network."""
