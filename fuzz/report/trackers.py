"""Where a finding is reported, and what the stages are called there."""

import functools
import tomllib
from pathlib import Path
from typing import Any

from seqfuzz.oracles.backends.named_routes import route_named


@functools.cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _row(stage: str, route: str) -> list[str]:
    plain, rows = stage.partition("@")[0], _table()["stages"]
    return rows.get(f"{route.partition('/')[0]}/{plain}") or rows.get(plain) or [stage, ""]


def own_name(stage: str, route: str) -> str:
    return _row(stage, route)[0]


def tracker_of(stage: str, route: str) -> str:
    """A repository on GitHub, if it is known."""
    return _row(stage, route)[1]


def form_of(tracker: str) -> dict[str, list[str]]:
    forms = _table()["forms"]
    return forms.get(tracker, forms["plain"])  # type: ignore[no-any-return]


def route_words(name: str) -> str:
    if (route := route_named(name)) is None:
        return name
    last = own_name(
        name if "/" not in name and not route.converters else route.runtime.stage.name, name
    )
    converters = [
        own_name(each.stage.name, name).replace("The ", "the ") for each in route.converters
    ]
    return f"{last} after {' and '.join(converters)}" if converters else last
