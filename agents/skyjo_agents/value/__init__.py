"""Agents that play by a value network, and the champion. docs/value-network.md explains the method."""
