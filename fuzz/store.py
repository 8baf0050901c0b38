"""Versioned files: corpus entries, and the failing cases in a run folder."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs
import numpy as np

from seqfuzz.fuzz.atomic import write_atomically
from seqfuzz.fuzz.entry import Entry
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.text import one_line, suggestion
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies import codec
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.validate import InvalidCase, validate

FORMAT = 1


@attrs.frozen
class Corpus:
    entries: dict[Path, Entry]
    damaged: list[str]  # One message for each file that could not be read.


def write_document(path: Path, fields: object) -> None:
    """Write attrs data or a dict as versioned JSON, with any large arrays in an .npz beside it."""
    large: dict[str, Array] = {}
    text = codec.dumps({"format": FORMAT, **codec.encode(fields, large)}) + "\n"
    if large:
        archive = io.BytesIO()
        np.savez_compressed(archive, allow_pickle=False, **large)
        write_atomically(path.with_suffix(".npz"), archive.getvalue())
    write_atomically(path, text.encode(errors="backslashreplace"))
    if not large:
        path.with_suffix(".npz").unlink(missing_ok=True)


def remove_document(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".npz").unlink(missing_ok=True)


def entry_path(folder: Path, entry: Entry) -> Path:
    signature = entry.signature
    what = signature.what.removeprefix("returns ")
    slug = re.sub(r"[^a-z0-9]+", "-", " ".join([what, *signature.named_features]))
    return folder / entry.stage / f"{slug[:70].rstrip('-')}-{entry.id}.json"


def load_entry(path: Path) -> Entry:
    try:
        return _load_entry(path)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg} at line {error.lineno}"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeError:
        problem = "not UTF-8 text"
    except RecursionError:
        problem = "nested too deeply"
    except ValueError as error:
        problem = str(error)
    raise BadInput(f"{path}: {one_line(problem)}")


def _load_entry(path: Path) -> Entry:
    plain = json.loads(path.read_bytes())
    version = plain.pop("format", None) if isinstance(plain, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError('not a corpus entry: it has no "format" number')
    if version > FORMAT:
        raise ValueError(f"has format {version}, and this seqfuzz reads up to {FORMAT}: upgrade it")
    entry = codec.decode(plain, Entry, _large_arrays(path.with_suffix(".npz")))
    for case in (entry.case, *entry.history):
        try:
            validate(case)
        except InvalidCase as error:
            raise ValueError(f"invalid case: {error}") from None
    _validate_failure(entry)
    return entry


def _large_arrays(path: Path) -> dict[str, Array]:
    if not path.exists():
        return {}
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (zipfile.BadZipFile, ValueError, EOFError, TypeError, MemoryError) as error:
        raise ValueError(f"its arrays in {path.name} are damaged: {error}") from None


def _validate_failure(entry: Entry) -> None:
    failure = entry.failure
    if not failure.verdict.is_failure:
        raise ValueError(f"failure.verdict is {failure.verdict}, which is not a failure")
    if not entry.also <= {Verdict.ERROR, Verdict.CRASH, Verdict.TIMEOUT}:
        raise ValueError("also may list only error, crash and timeout")
    if failure.verdict is not Verdict.MISMATCH:
        return
    if failure.wrong in (None, Wrong.MEMORY) or failure.step not in range(len(entry.case.script)):
        raise ValueError("a mismatch needs failure.wrong, and a failure.step within the script")
    if failure.wrong in (Wrong.NAMES, Wrong.ACCEPTED):
        return
    if failure.expected is None:
        raise ValueError("failure.expected is missing")
    budgeted = failure.budget is not None and failure.budget.shape == failure.expected.shape
    if failure.wrong is Wrong.VALUES and not budgeted:
        raise ValueError("failure.budget must have the shape of failure.expected")
    if failure.wrong is Wrong.VALUES and not np.isfinite(failure.expected + failure.budget).all():
        raise ValueError("failure.expected and failure.budget must hold finite numbers")


def load_corpus(paths: Iterable[Path]) -> Corpus:
    """Read the files, and every entry under the folders. A damaged one hides no other."""
    corpus = Corpus({}, [])
    for path in dict.fromkeys(file for given in paths for file in _files(given)):
        try:
            corpus.entries[path] = load_entry(path)
        except BadInput as error:
            corpus.damaged.append(str(error))
    return corpus


def _files(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    if not path.is_dir():
        yield path
        return
    # Hidden files are editors' and file managers' own.
    yield from sorted(file for file in path.rglob("*.json") if not file.name.startswith("."))


def find_entry(name: str, folder: Path) -> Entry:
    """Find an entry by its path, its id, or the start of its id."""
    if name.endswith(".json") or "/" in name:
        return load_entry(Path(name))
    corpus = load_corpus([folder])
    by_id = {entry.id: entry for entry in corpus.entries.values()}
    matches = [name] if name in by_id else [i for i in by_id if name and i.startswith(name.lower())]
    if len(matches) == 1:
        return by_id[matches[0]]
    if matches:
        raise BadInput(f"{name!r} starts several ids: {one_line(', '.join(matches))}")
    hint = one_line(suggestion(name, by_id)) if by_id else "It has no readable entries."
    raise BadInput("\n  ".join([f"{folder} has no finding {name!r}. {hint}", *corpus.damaged]))
