"""From a file's bytes to its text."""

import math

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]


def decode(data: bytes) -> str:
    """In the encodings that editors save. Guessing goes wrong on short texts, so UTF-8 wins wherever it gives text."""
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = min(readings, key=lambda text: ("\0" in str(text), "utf_8" not in text.could_be_from_charset), default="")
    return str(best).removeprefix("\ufeff")
