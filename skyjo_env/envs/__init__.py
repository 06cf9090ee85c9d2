"""The environments: PettingZoo, Gymnasium and `Batch`."""
