"""Finding plugins, and adding their routes to the table."""

import importlib.machinery
import importlib.metadata
import importlib.util
import tokenize
from pathlib import Path

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.backends.plugin import BadPlugin, plugin_route
from seqfuzz.oracles.backends.routes import BUILT_IN, ROUTES
from seqfuzz.oracles.stages.route import Route
from seqfuzz.strategies.text import one_line

ENTRY_POINTS = "seqfuzz.plugins"


def add_plugin(path: Path) -> Route:
    """It replaces an earlier plugin of that name, so that a file can override an installed one."""
    try:
        with tokenize.open(path) as file:
            route = plugin_route(file.read())
    except OSError as error:
        raise BadInput(one_line(f"the plugin {path} cannot be read: {error.strerror}")) from None
    except (BadPlugin, SyntaxError, UnicodeError) as error:
        raise BadInput(one_line(f"the plugin {path}: {error}")) from None
    name = route.runtime.stage.name
    if any(name == stage.name for built_in in BUILT_IN for stage in built_in.stages):
        raise BadInput(one_line(f"the plugin {path}: seqfuzz has its own {name}. Change NAME."))
    ROUTES[route.name] = route
    return route


def add_installed_plugins() -> None:
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINTS):
        if (path := _file_of(entry_point.module)) is None:
            problem = f"the installed plugin {entry_point.name} has no module {entry_point.module}"
            raise BadInput(one_line(f"{problem}. Install it again, or remove it."))
        add_plugin(path)


def _file_of(module: str) -> Path | None:
    """Asking for a submodule by its full name would import its package."""
    package, *inner = module.split(".")
    spec = importlib.util.find_spec(package)
    for name in inner:
        folders = list(spec.submodule_search_locations or []) if spec else []
        spec = importlib.machinery.PathFinder.find_spec(name, folders)
    return Path(spec.origin) if spec and spec.origin else None
