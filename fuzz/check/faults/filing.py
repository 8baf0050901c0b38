"""Store a user's model's entry, unless the corpus has its fault already."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.store.atomic import ensure_writable
from seqfuzz.fuzz.store.corpus import BUNDLED, Index, load_entry, new_path, update_entry
from seqfuzz.fuzz.store.documents import remove_document, write_document
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.fuzz.store.locking import locked


class Unstorable(Exception):
    """The entry passes a limit of the corpus."""


def file_entry(entry: Entry, corpus: Path, older: Callable[[Index], Sequence[Path]]) -> Finding:
    """`older` finds the entries that have the same fault under an older kind of id."""
    ensure_writable(corpus, "corpus")
    index, bundled = Index(corpus), _bundled(entry)
    known = _with_id(index, entry.id) or older(index)
    with locked(corpus):
        if not (known := known or _with_id(Index(corpus), entry.id)):
            return Finding(entry, _write(corpus, entry), new=True, bundled=bundled)
    old = load_entry(known[0])
    if not old.shrunk and entry.shrunk:
        old = update_entry(known[0], entry.in_place_of)
    is_back = old.status is Status.FIXED and not old.predates_fix(entry.versions)
    return Finding(old, known[0], new=is_back, bundled=bundled)


def _write(corpus: Path, entry: Entry) -> Path:
    """A file that cannot be read again would stop each later run on the corpus."""
    write_document(path := new_path(corpus, entry), entry)
    try:
        load_entry(path)
    except BadInput as error:
        remove_document(path)
        raise Unstorable(str(error).removeprefix(f"{path}: ")) from None
    return path


def _with_id(index: Index, identifier: str) -> list[Path]:
    return [path for path, fields in index.fields.items() if fields.get("id") == identifier]


def _bundled(entry: Entry) -> Entry | None:
    if entry.origin and entry.origin.known_as:
        with contextlib.suppress(BadInput):
            return next(iter(Index(BUNDLED).copies(entry.origin.known_as).values()))
    return None
