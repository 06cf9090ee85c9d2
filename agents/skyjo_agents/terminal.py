"""Users' text on its way to a terminal."""


def printable(text: str) -> str:
    """With the characters that would steer a terminal written out as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
