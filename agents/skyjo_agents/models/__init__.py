"""The built-in networks, and what a user's model must provide."""
