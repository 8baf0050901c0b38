import re

from seqfuzz.fuzz.cli import commands
from seqfuzz.strategies.features import Feature
from tests.support import ROOT


def test_every_feature_is_explained():
    named = re.findall(r"`(\w+)`", (ROOT / "docs/cases.md").read_text())
    assert set(Feature) <= set(named)


def test_the_synopsis_lists_exactly_the_flags_of_each_command():
    synopsis = (ROOT / "docs/commands.md").read_text().split("```")[1]
    documented = {
        part.split()[0]: set(re.findall(r"--[a-z-]+", part))
        for part in synopsis.split("seqfuzz ")[1:]
    }
    assert documented == {
        name: {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        for name, command in commands.commands.items()
    }
