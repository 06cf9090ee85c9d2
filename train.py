"""`python train.py` is the same as `skyjo train`."""

from skyjo_agents.cli import main

if __name__ == "__main__":
    main(command="train")
