"""`python evaluate.py` is the same as `skyjo evaluate`."""

from skyjo_agents.cli import main

if __name__ == "__main__":
    main(command="evaluate")
