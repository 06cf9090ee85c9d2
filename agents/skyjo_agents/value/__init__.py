"""Value networks: what they see, how they choose moves and search, and how they measure luck.

Only `module.py` needs torch. docs/value-network.md explains the method.
"""
