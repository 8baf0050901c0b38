"""Recording a decision on an entry."""

from collections.abc import Callable
from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.corpus import update_entry
from seqfuzz.fuzz.store.entry import Entry, Status

Find = Callable[[str], dict[Path, Entry]]  # The files of the entry with that name.

_TEXTS = ("reason", "upstream", "title", "note", "spec")


@attrs.frozen
class Mark:
    """None leaves a field as it is."""

    status: Status | None = None
    reason: str | None = None
    upstream: str | None = None
    original: str | None = None
    title: str | None = None
    note: str | None = None
    spec: str | None = None


def mark(name: str, find: Find, wanted: Mark) -> tuple[Path, Entry]:
    """Every file of the entry gets the mark."""
    copies = find(name)
    first = next(iter(copies.values()))
    status = wanted.status or first.status
    changes: dict[str, object] = {"status": status}
    if status is not first.status:  # What was said for the old status no longer holds.
        changes |= {"reason": "", "duplicate_of": ""}
    given = {name: getattr(wanted, name) for name in _TEXTS}
    changes |= {name: text.strip() for name, text in given.items() if text is not None}
    if wanted.original is not None:
        if status is not Status.DUPLICATE:
            raise BadInput("--of goes with the status duplicate")
        changes["duplicate_of"] = _original(wanted.original, first, find)
    if status is Status.DUPLICATE and not changes.get("duplicate_of", first.duplicate_of):
        raise BadInput("a duplicate needs --of ID, the entry that it repeats")
    if status is Status.IGNORED and not changes.get("reason", first.reason):
        raise BadInput('ignoring a finding needs a reason: --reason "why"')
    if changes.get("title") == "":
        raise BadInput("a title cannot be empty")
    marked = [(p, update_entry(p, lambda e: attrs.evolve(e, **changes))) for p in copies]  # type: ignore[arg-type]
    return marked[0]


def _original(name: str, duplicate: Entry, find: Find) -> str:
    """The end of the chain of duplicates that starts at `name`."""
    passed = {duplicate.id}
    while (entry := next(iter(find(name).values()))).id not in passed:
        if entry.status is not Status.DUPLICATE:
            return entry.id
        passed.add(entry.id)
        name = entry.duplicate_of
    raise BadInput(f"that would make {entry.id} a duplicate of itself")
