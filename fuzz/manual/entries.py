"""The page on the corpus's file format."""

from seqfuzz.fuzz.manual.writing import described, meanings, page_of, table
from seqfuzz.fuzz.store.entry import Entry, Origin
from seqfuzz.oracles.verdict import Outcome
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.user_model.case import UserCase

_OBJECTS = {
    "An entry": Entry,
    "`failure`": Outcome,
    "`case`": Case,
    "`case`, from `check`": UserCase,
    "`origin`": Origin,
}


def page() -> str:
    parts = []
    for heading, kind in _OBJECTS.items():
        rows = [[f"`{name}`", meaning] for name, meaning in meanings(kind).items()]
        parts += [
            f"## {heading}",
            described(kind),
            *[table(["Field", "Meaning"], rows)] * bool(rows),
        ]
    return page_of("Corpus entries", "the classes that are stored", *filter(None, parts))
