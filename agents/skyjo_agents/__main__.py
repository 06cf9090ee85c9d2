"""`python -m skyjo_agents` is the same as `skyjo`."""

from skyjo_agents.cli import main

if __name__ == "__main__":
    main()
