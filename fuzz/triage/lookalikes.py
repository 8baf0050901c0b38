"""The entries that a finding may duplicate. They are hints, and a person decides."""

from collections.abc import Iterator
from typing import Any

from seqfuzz.fuzz.store.corpus import Index, load_corpus
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.fuzz.store.signature import names_a_cause, scrub

MOST_ALIKE = 3

_GROUNDS = _SAME_CAUSE, _SAME_TRIGGER, _SAME_WORDS, _INSIDE, MARKED = (
    "has the same stage and diagnosis",
    "has the same stage and needs the same features",
    "has the same stage and error",
    "needs only features that this case has",
    "is marked as its duplicate",
)


def alike(entry: Entry, index: Index) -> dict[str, str]:
    """By id, each with the grounds, likeliest first. A duplicate speaks for its original."""
    paths = {str(fields.get("id")): path for path, fields in index.fields.items()}
    grounds: dict[str, str] = {}
    for *_, why, identifier in sorted(_ranked(entry, index)):
        if identifier in paths and identifier not in (entry.id, entry.duplicate_of):
            grounds.setdefault(identifier, why)
    likeliest = list(grounds)[:MOST_ALIKE]
    readable = load_corpus([paths[identifier] for identifier in likeliest]).entries
    return {i: grounds[i] for i in likeliest if paths[i] in readable}


def _ranked(entry: Entry, index: Index) -> Iterator[tuple[int, int, str, str]]:
    for fields in (fields for fields in index.fields.values() if fields.get("id") != entry.id):
        original = str(fields.get("duplicate_of") or fields.get("id"))
        if fields.get("duplicate_of") == entry.id:
            yield _GROUNDS.index(MARKED), 0, MARKED, str(fields.get("id"))
        elif isinstance(needs := fields.get("features", []), list):
            needed = frozenset(map(str, needs))
            if why := _grounds(entry, fields, needed):
                yield _GROUNDS.index(why), -len(needed & entry.features), why, original


def _grounds(entry: Entry, fields: dict[str, Any], needed: frozenset[str]) -> str:
    """`fields` are another entry's, straight from its file."""

    def inner(outer: str, name: str) -> str:
        return str(part.get(name, "")) if isinstance(part := fields.get(outer), dict) else ""

    if fields.get("stage") == entry.stage:
        ours, theirs = entry.signature, inner("diagnosis", "name")
        if ours.cause and names_a_cause(theirs):
            return _SAME_CAUSE if theirs == ours.cause else ""
        if needed == entry.features and (needed or not entry.origin):
            return _SAME_TRIGGER
    if entry.status is not Status.NEW:  # The weaker grounds are no news once a person has decided.
        return ""
    words = entry.signature.symptom.error if fields.get("stage") == entry.stage else ""
    if words and scrub(inner("failure", "message")).endswith(words):
        return _SAME_WORDS
    on_its_way = fields.get("stage") in (entry.stage, entry.via)
    on_its_device = bool(fields.get("gpu_only")) == entry.gpu_only
    is_inside = needed and not entry.origin and needed <= entry.signature.shown_features
    return _INSIDE if on_its_way and on_its_device and is_inside else ""
