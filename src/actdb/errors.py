"""Mistakes that the user can put right, and the words for them."""

from collections.abc import Iterable
from importlib.util import find_spec


class UserError(Exception):
    """Its message names the cause and the fix, and is shown without a traceback."""


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command unless every module is present. Imports none of them."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise UserError(
            f"This needs the {extra} extra ({missing[0]} is not installed). "
            f'In a checkout of actdb, run: pip install ".[{extra}]"'
        )


def nearest(name: str, choices: Iterable[str]) -> str:
    """The few choices most like a mistyped name, ready for a message."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    return ", ".join(by_lower_case[match] for match in get_close_matches(name.lower(), by_lower_case, n=3, cutoff=0))
