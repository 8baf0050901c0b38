"""The corpus on disk: reading, finding and changing entries."""

import os
import re
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.documents import read_arrays, read_fields, write_document
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.fuzz.store.entry_files import entry_files, is_entry_name
from seqfuzz.fuzz.store.entry_rules import validate_cases, validate_entry
from seqfuzz.fuzz.store.locking import locked
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.strategies.data.decoding import decode
from seqfuzz.strategies.text import one_line, suggestion

# Beside this package in a checkout, and in the wheel too.
BUNDLED = Path(__file__).resolve().parents[2] / "corpus"
CHECKED_IN_A_LISTING = 100


@attrs.frozen
class Corpus:
    entries: dict[Path, Entry]
    damaged: list[str]  # One message for each file or folder that could not be read.

    @property
    def bugs(self) -> dict[str, Signature]:
        """Those that explain a failure on a drawn case, by id."""
        alive = (e for e in self.entries.values() if e.status is not Status.FIXED and not e.origin)
        return {entry.id: entry.signature for entry in alive}


def new_path(folder: Path, entry: Entry) -> Path:
    """The random tag keeps two branches that each found the bug from conflicting in git."""
    signature = entry.signature
    what = signature.what.removeprefix("returns ").removeprefix("the ")
    slug = _slug(" ".join([what, *signature.named_features]))
    if entry.origin:
        slug = _slug(f"{Path(entry.origin.model).stem} {slug}")
    return folder / _slug(entry.stage) / f"{slug}-{secrets.token_hex(2)}-{entry.id}.json"


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:70].strip("-")


def load_entry(path: Path, check_cases: bool = True) -> Entry:
    try:
        entry = decode(read_fields(path), Entry, read_arrays(path))
        if check_cases:
            validate_cases(entry)
        validate_entry(entry)
    except OSError as error:
        link = f" (it is a link to {os.readlink(path)})" if os.path.islink(path) else ""
        raise BadInput(one_line(f"{path}: cannot be read: {error.strerror}{link}")) from None
    except ValueError as error:
        raise BadInput(one_line(f"{path}: {error}")) from None
    return entry


def load_corpus(paths: Iterable[Path], listing: bool = False) -> Corpus:
    """Read the files, and every entry under the folders. A damaged one hides no other.

    Checking that a case's parts fit together is half of the work, and a listing shows no case. So
    it checks only those in the files that were changed last, where a slip would be.
    """
    corpus = Corpus({}, [])
    files = entry_files(*paths)
    by_age = sorted(files, key=_changed_at, reverse=True) if listing else []
    unchecked = set(by_age[CHECKED_IN_A_LISTING:])
    for path in files:
        try:
            corpus.entries[path] = load_entry(path, path not in unchecked)
        except BadInput as error:
            corpus.damaged.append(str(error))
    return corpus


def _changed_at(path: Path) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else 0


def known_bugs(paths: Iterable[Path]) -> dict[str, Signature]:
    """All of a corpus's, so a file that cannot be read is an error."""
    corpus = load_corpus(paths)
    if corpus.damaged:
        raise BadInput("\n  ".join(["the corpus has files that cannot be read", *corpus.damaged]))
    return corpus.bugs


def update_entry(path: Path, change: Callable[[Entry], Entry]) -> Entry:
    """Change the entry as it is on disk now, so that what others wrote meanwhile stays."""
    with locked(path.parent):
        entry = change(load_entry(path))
        try:
            validate_entry(entry)
            write_document(path, entry)
        except ValueError as error:
            raise BadInput(one_line(str(error))) from None
        except OSError as error:
            raise BadInput(one_line(f"{path}: cannot be written: {error.strerror}")) from None
    return entry


class Index:
    """A corpus by id. It decodes only the entries that are asked for, so it is quick."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fields: dict[Path, dict[str, object]] = {}
        self._paths: dict[str, list[Path]] = {}
        self._damaged: list[Path] = []
        for path in entry_files(folder):
            try:
                self.fields[path] = read_fields(path)
                self._paths.setdefault(str(self.fields[path]["id"]), []).append(path)
            except (OSError, ValueError, KeyError):
                self._damaged.append(path)

    def copies(self, name: str) -> dict[Path, Entry]:
        """The files of the entry whose id starts with `name`, any that was triaged first."""
        wanted = name.strip().lower()
        starting = [i for i in self._paths if wanted and i.lower().startswith(wanted)]
        matches = [i for i in starting if i.lower() == wanted] or starting
        if not matches:
            raise self._missing(name)
        if len(matches) > 1:
            titles = (f"{i}  {self.fields[self._paths[i][0]].get('title')}" for i in matches[:10])
            headline = f"{name!r} starts several ids ({len(matches)}). Type more of one:"
            raise BadInput("\n  ".join([headline, *map(one_line, titles)]))
        found = {path: load_entry(path) for path in self._paths[matches[0]]}
        return dict(sorted(found.items(), key=lambda item: item[1].status is Status.NEW))

    def _missing(self, name: str) -> BadInput:
        near = suggestion(name, self._paths) if self._paths else "It has no readable entries."
        hint = "See `seqfuzz list`." if near.startswith("Choose") else one_line(near)
        headline = f"{self.folder} has no finding {name!r}. {hint}"
        return BadInput("\n  ".join([headline, *load_corpus(self._damaged).damaged]))


def is_path(name: str) -> bool:
    return is_entry_name(name) or "/" in name


def find_copies(name: str, folder: Path) -> dict[Path, Entry]:
    """By path, id, or the start of an id. Merged branches can leave one id in several files."""
    return {Path(name): load_entry(Path(name))} if is_path(name) else Index(folder).copies(name)


def find_entry(name: str, folder: Path) -> tuple[Path, Entry]:
    return next(iter(find_copies(name, folder).items()))
