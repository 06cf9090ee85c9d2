"""Reading the rules from the arguments of a public function, such as `evaluate(..., num_players=4)`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from skyjo_env import Rules


def rules_from(rules: Rules | str | None, keywords: Mapping[str, Any], caller: Callable[..., object]) -> Rules:
    """Return `rules` with the fields in `keywords` changed.

    Args:
        rules: A `Rules`, the name of a variant such as "mini", or None for the official rules.
        keywords: Fields of `Rules`, as the caller received them in `**rule_keywords`.
        caller: The public function. The error for a misspelt keyword can then suggest its own keywords too.
    """
    own = [name for name, each in inspect.signature(caller).parameters.items() if each.default is not each.empty]
    return Rules.from_keywords(dict(keywords), tuple(own), rules)
