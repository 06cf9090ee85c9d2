"""The compiled game: its rules, its chance, and what a player sees. No code outside this package implements a rule.

The engine's words:

- A *kernel* is a function compiled by numba. Kernels trust their arguments, so `Rules`, `Game`, `View`, `Batch` and
  `Runner` check what users pass in.
- A *table* is a `TABLE` record, with all that the player to move knows. That player is the *mover*.
- A *secret* is a `SECRET` record, with the face-down cards and the order of the draw pile.
- A *game* is a `GAME` record, which has a table, a secret, and the last round's table as it was scored.
- A *key* is a 64-bit integer from which random numbers follow. A *stream* is the key of a series of matches.
- A *lot* is a random number that picks the starter when the opening flips are tied.
"""
