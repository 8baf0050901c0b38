"""Reading what the user typed."""

import fnmatch
import re

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.text import suggestion
from seqfuzz.oracles.routes import ROUTES, Route
from seqfuzz.oracles.stage import Device
from seqfuzz.strategies.features import Feature, Features

_UNIT_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"


def parse_duration(text: str) -> float:
    """Return seconds. A bare number is seconds too."""
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, spelled) if re.fullmatch(f"(?:{part})+", spelled) else []
    if not parts or any(unit not in _UNIT_SECONDS for _, unit in parts):
        raise BadInput(f"{text!r} is not a duration. Write it like 90s, 10m, 1h or 1h30m.")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if seconds <= 0:
        raise BadInput(f"the duration {text!r} must be longer than zero")
    return seconds


def parse_device(text: str) -> Device:
    name = text.strip().upper()
    if name not in Device.__members__:
        hint = "Did you mean GPU?" if name.startswith("CUDA") else suggestion(name, Device)
        raise BadInput(f"there is no device {text!r}. {hint}")
    return Device[name]


def parse_features(text: str) -> Features:
    features = set()
    for given in _items(text):
        name = given.upper().replace("-", "_")
        if name not in Feature.__members__:
            raise BadInput(f"there is no feature {given!r}. {suggestion(given, Feature)}")
        features.add(Feature[name])
    return frozenset(features)


def parse_routes(text: str) -> dict[Route, bool]:
    """Return the matching routes, each with whether it was named in full."""
    patterns = [pattern.lower() for pattern in _items(text)] or ["*"]
    for pattern in patterns:
        if not fnmatch.filter(ROUTES, pattern):
            raise BadInput(f"no route matches {pattern!r}. {suggestion(pattern, ROUTES)}")
    return {
        route: name in patterns
        for name, route in ROUTES.items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    }


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()
