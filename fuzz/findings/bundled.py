"""Tell a user whose corpus lacks a bug that seqfuzz's own has it."""

import functools

import attrs

from seqfuzz.fuzz.findings.known import is_same_bug
from seqfuzz.fuzz.store.corpus import BUNDLED, load_corpus
from seqfuzz.fuzz.store.entry import Entry, Status


@functools.cache
def bundled_entries() -> dict[str, Entry]:
    """In a checkout, campaigns add to that folder. What nobody has read yet tells nothing."""
    entries = load_corpus([BUNDLED], listing=True).entries.values()
    return {e.id: e for e in entries if e.status is not Status.NEW and not e.origin}


def bundled_as(entry: Entry) -> Entry | None:
    entries, found = bundled_entries(), entry.signature
    same = next((e for e in entries.values() if is_same_bug(e.signature, found)), None)
    return same and entries.get(same.duplicate_of, same)


def with_texts_of(bundled: Entry, entry: Entry) -> Entry:
    """Every screen, reproducer and draft then has them. What a person wrote stays."""
    is_untitled = entry.title in (entry.signature.title, entry.signature.short_title)
    note = f"seqfuzz's own corpus has this bug as {bundled.id}. {bundled.note}".strip()
    return attrs.evolve(
        entry,
        title=bundled.title if is_untitled else entry.title,
        note=entry.note or note,
        spec=entry.spec or bundled.spec,
        upstream=entry.upstream or bundled.upstream,
    )
