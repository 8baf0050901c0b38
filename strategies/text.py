"""Wording that every message shares, and text from users and runtimes made safe to show."""

import difflib
import re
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


def one_line(text: str) -> str:
    """Remove terminal escapes, line breaks and other control characters."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    return " ".join(printable(text).split())


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str]) -> str:
    """a, b and c"""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def versions_words(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
