"""The routes and the interpreter that the user named."""

import fnmatch
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation import environments
from seqfuzz.fuzz.installation.inputs import items
from seqfuzz.oracles.backends.named_routes import FORMS, MARK, route_named
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process.pool import NO_EMULATOR, WorkerSettings
from seqfuzz.oracles.stages.route import Route
from seqfuzz.strategies.text import suggestion


def parse_routes(text: str) -> dict[Route, bool]:
    """Return the matching routes, each with whether it was named in full."""
    add_variants(text)
    return {ROUTES[name]: in_full for name, in_full in match_names(text, ROUTES).items()}


def add_variants(text: str) -> None:
    for pattern in items(text):
        _spelled(pattern)


def match_names(text: str, names: Collection[str]) -> dict[str, bool]:
    patterns = [*map(_spelled, items(text))] or ["*"]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise BadInput(f"no route matches {pattern!r}. {suggestion(pattern, names)}")
    return {
        name: name in patterns
        for name in names
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    }


def parse_route(text: str) -> Route:
    """One route, by its name or by its plugin's."""
    plugins = [r for r in ROUTES.values() if r.runtime.stage.code and r.runtime.stage.name == text]
    matching = plugins or list(parse_routes(text))
    if len(matching) > 1:
        raise BadInput(f"{text!r} matches {len(matching)} routes. Name one; see `seqfuzz routes`.")
    return matching[0]


def _spelled(name: str) -> str:
    if MARK not in name:
        return name.lower()
    if (route := route_named(name)) is None:
        raise BadInput(f"no route matches {name!r}. With {MARK}, write {FORMS}.")
    return route.name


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
    emulator = environments.emulator_folder()
    if not text:
        return WorkerSettings(
            legacy_python=_python_of(environments.LEGACY),
            tensorflow_python=_python_of(environments.TENSORFLOW_CUDA),
            emulator=emulator,
        )
    if environment := environments.load(text):
        if environment.is_emulator:
            raise BadInput(f"{text} holds drivers, and no Python. Use --device GPU --emulate.")
        return WorkerSettings(str(environment.python), emulator=emulator)
    if os.sep not in text and shutil.which(text) is None:
        names = environments.names()
        hint = suggestion(text, names) if names else "See `seqfuzz env create --help`."
        raise BadInput(
            f"the interpreter {text} does not exist, and no environment has that name. {hint}"
        )
    return WorkerSettings(os.path.expanduser(text), emulator=emulator)


def _python_of(name: str) -> str | None:
    made = environments.load(name)
    return str(made.python) if made and made.python.exists() else None


def require_emulator(settings: WorkerSettings) -> Path:
    if settings.emulator is None:
        raise BadInput(NO_EMULATOR)
    return settings.emulator
