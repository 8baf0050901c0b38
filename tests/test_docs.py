import re

from seqfuzz.fuzz.cli.main import commands, load_command
from seqfuzz.fuzz.conformance.route_table import page
from seqfuzz.fuzz.report import bug_list
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.backends.routes import ROUTES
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
    leaves = {name: load_command(name) for name in commands.commands}
    leaves |= {f"env {name}": command for name, command in leaves.pop("env").commands.items()}
    assert documented == {
        name: {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        for name, command in leaves.items()
    }


def test_the_route_table_is_current():
    assert (ROOT / "docs/route-table.md").read_text() == page(), "run `make docs`"


def test_the_list_of_bugs_is_current_and_the_readme_counts_them():
    assert (ROOT / "docs/bugs.md").read_text() == bug_list.page(), "run `make docs`"
    counts = bug_list.counts_by_kind(bug_list.having(Status.OPEN))
    assert f"| {' | '.join(map(str, counts.values()))} |" in (ROOT / "README.md").read_text()


def test_each_link_between_the_pages_leads_somewhere():
    for source in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text()):
            target = source.parent / name if name else source
            assert target.exists(), f"{source.name}: {name}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{source.name}: {name}#{anchor}"


def test_every_route_is_explained():
    assert set(ROUTES) <= set(re.findall(r"`([\w/-]+)`", (ROOT / "docs/routes.md").read_text()))
