"""Skyjo in OpenSpiel: the game, and agents and bots that cross over in both directions."""

try:
    import pyspiel  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "pyspiel":
        raise
    _ADVICE = 'this needs OpenSpiel: run pip install ".[openspiel]" in a clone of the project'
    raise ModuleNotFoundError(_ADVICE, name="pyspiel") from None
