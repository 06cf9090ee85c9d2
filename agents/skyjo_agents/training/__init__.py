"""The trainers, and the loop that gives them a budget, logs, evaluations and saves. See docs/algorithms.md."""
