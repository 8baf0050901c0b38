import re

from seqfuzz.fuzz.cli import commands
from seqfuzz.fuzz.route_table import page
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.strategies.features import Feature
from tests.support import ROOT


def test_every_feature_is_explained():
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("cases", "metamorphic"))
    named = re.findall(r"`(\w+)`", pages)
    assert set(Feature) <= set(named)


def test_the_synopsis_lists_exactly_the_flags_of_each_command():
    synopsis = (ROOT / "docs/commands.md").read_text().split("```")[1]
    documented = {
        re.match(r"env \w+|\w+", part)[0]: set(re.findall(r"--[a-z-]+", part))
        for part in synopsis.split("seqfuzz ")[1:]
    }
    leaves = dict(commands.commands)
    leaves |= {f"env {name}": command for name, command in leaves.pop("env").commands.items()}
    assert documented == {
        name: {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        for name, command in leaves.items()
    }


def test_the_route_table_is_current():
    assert (ROOT / "docs/route-table.md").read_text() == page(), "run `make docs`"


def test_every_route_is_explained():
    assert set(ROUTES) <= set(re.findall(r"`([\w/-]+)`", (ROOT / "docs/routes.md").read_text()))
