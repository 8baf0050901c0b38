import re

import pytest

from seqfuzz.fuzz.manual import bugs
from seqfuzz.fuzz.manual.__main__ import PAGES
from seqfuzz.fuzz.manual.writing import meanings
from seqfuzz.fuzz.report.impact import impact_of
from seqfuzz.fuzz.store.entry import Entry, Status
from tests.support import ROOT


@pytest.mark.parametrize("name", PAGES)
def test_a_reference_page_is_current(name):
    assert (ROOT / f"docs/reference/{name}.md").read_text() == PAGES[name](), "run `make docs`"


def test_every_field_of_an_entry_is_explained():
    assert [*meanings(Entry)] == [field.name for field in Entry.__attrs_attrs__]


def test_the_readme_counts_the_bugs():
    alive, readme = (
        bugs.having(Status.OPEN).values(),
        " ".join((ROOT / "README.md").read_text().split()),
    )
    shipped = sum(not impact_of(entry).is_corner_case for entry in alive)
    assert f"{len(alive)} bugs" in readme and f"{shipped} can hit a shipped model" in readme


def test_each_link_between_the_pages_leads_somewhere():
    for source in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text()):
            target = source.parent / name if name else source
            assert target.exists(), f"{source.name}: {name}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{source.name}: {name}#{anchor}"
