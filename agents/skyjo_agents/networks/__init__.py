"""Policy networks, and the agents that play them."""
