"""The environments for PettingZoo and Gymnasium, and `Batch`."""
