"""Reading what the user typed."""

import fnmatch
import os
import re
import shutil

from seqfuzz.fuzz import environments
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.text import suggestion
from seqfuzz.oracles.pool import WorkerSettings
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.routes import ROUTES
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


def select_routes(text: str, python: str | None) -> dict[Route, bool]:
    """With a named environment and no pattern, only the routes that use a package of its own."""
    routes = parse_routes(text)
    if text or (environment := environments.load(python or "")) is None:
        return routes
    if environment.name == environments.LEGACY:
        return {route: False for route in routes if route.legacy}
    changed = {r: False for r in routes if not r.legacy and any(map(environment.owns, r.packages))}
    return changed or routes


def parse_interpreter(text: str | None) -> WorkerSettings:
    """A user who names an interpreter gets that one alone, and not the legacy one beside it."""
    if not text:
        legacy = environments.load(environments.LEGACY)
        usable = legacy is not None and legacy.python.exists()
        return WorkerSettings(legacy_python=str(legacy.python) if legacy and usable else None)
    if environment := environments.load(text):
        return WorkerSettings(str(environment.python))
    if os.sep not in text and shutil.which(text) is None:
        names = environments.names()
        hint = suggestion(text, names) if names else "See `seqfuzz env create --help`."
        raise BadInput(
            f"the interpreter {text} does not exist, and no environment has that name. {hint}"
        )
    return WorkerSettings(os.path.expanduser(text))


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()
