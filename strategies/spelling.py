"""Help with a name that was typed wrongly."""

import difflib
from collections.abc import Iterable

MOST_LISTED = 40


def suggestion(given: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or else the choices."""
    choices = list(choices)
    by_lower = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(given[:100].lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]}?"
    rest = f" and {len(choices) - MOST_LISTED} more" if len(choices) > MOST_LISTED else ""
    return f"Choose from: {', '.join(choices[:MOST_LISTED])}{rest}."
