"""What a value network is told of an afterstate. `encoders.py` gives it as arrays, and `table.py` lists the parts."""
