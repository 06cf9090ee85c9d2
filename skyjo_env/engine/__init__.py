"""The compiled game: its rules, its chance, and what a player sees. No other package knows a rule.

Kernels trust their arguments. `Rules`, `Game`, `View`, `Batch` and `Runner` check what users pass in.
"""
