"""Text from users and runtimes, made safe to show."""

import difflib
import re
from collections.abc import Iterable


def one_line(text: str) -> str:
    """Remove terminal escapes, line breaks and other control characters."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def suggestion(given: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or else all of them."""
    choices = list(choices)
    by_lower = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(given.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]}?"
    return f"Choose from: {', '.join(choices)}."


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
