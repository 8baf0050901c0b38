"""Files that appear whole or not at all, even under `kill -9` or a power cut."""

import contextlib
import os
import tempfile
import uuid
from pathlib import Path
from typing import BinaryIO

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
        try:
            _write_unnamed(staged if path.exists() else path, content)
        except (AttributeError, OSError):  # Not Linux, or a file system without O_TMPFILE.
            with staged.open("wb") as file:
                _write_through(file, content)
        if staged.exists():
            staged.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        staged.unlink(missing_ok=True)


def remove_staged(folder: Path) -> None:
    """Replacing a file takes a second name for a moment, which a kill can leave behind."""
    for staged in folder.glob(_STAGED_NAMES):
        staged.unlink(missing_ok=True)


def _write_unnamed(path: Path, content: bytes) -> None:
    """The file gets its name only once it is complete."""
    with contextlib.ExitStack() as stack:
        folder = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, folder)
        file = stack.enter_context(
            open(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
        )
        _write_through(file, content)
        os.link(f"/proc/self/fd/{file.fileno()}", path.name, dst_dir_fd=folder)


def _write_through(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())
