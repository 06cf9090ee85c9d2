"""The input features of a value network. `encoders.py` lists them, and computes them for batches of afterstates."""
