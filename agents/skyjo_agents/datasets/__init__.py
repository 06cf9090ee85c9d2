"""Data to learn from: an agent's games, as arrays or a Minari data set; and puzzles for language models."""
