"""Trainers, and the loop around them: budget, logs, evaluations and saves. docs/algorithms.md is the contract."""
