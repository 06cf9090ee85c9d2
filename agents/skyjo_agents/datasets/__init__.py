"""An agent's games as data to learn from: arrays, or a Minari data set."""
