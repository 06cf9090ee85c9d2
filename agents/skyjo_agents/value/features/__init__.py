"""What a value network is told of an afterstate. `encoders.py` lists the parts, and gives them as arrays."""
