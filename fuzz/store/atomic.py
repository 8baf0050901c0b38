"""Files that appear whole or not at all, even under `kill -9` or a power cut."""

import os
import tempfile
import uuid
from pathlib import Path

from seqfuzz.fuzz.errors import BadInput

_STAGED_NAMES = f".{'[0-9a-f]' * 32}.tmp"


def ensure_writable(folder: Path, role: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"cannot write to the {role} {folder}: {why}") from None


def ensure_writable_file(path: Path, flag: str) -> None:
    if path.is_dir():
        raise BadInput(f"{flag} takes a file, and {path} is a folder")
    if not (path.exists() and os.access(path, os.W_OK)):
        ensure_writable(path.parent, "folder")


def write_output(path: Path, content: bytes) -> None:
    """To a path that the user named. A device, a pipe or a link is written to, and not replaced."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(content)
    else:
        write_atomically(path, content)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        staged.unlink(missing_ok=True)


def remove_staged(folder: Path) -> None:
    """A file is written under another name first, which a kill can leave behind."""
    for staged in folder.glob(_STAGED_NAMES):
        staged.unlink(missing_ok=True)
