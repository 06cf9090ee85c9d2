"""Data to learn from: an agent's matches as arrays or as a Minari data set, and puzzles for language models."""
