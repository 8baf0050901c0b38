"""Which files make up a corpus."""

import collections
import os
from collections.abc import Iterator
from pathlib import Path

from seqfuzz.fuzz.errors import BadInput


def is_entry_name(name: str) -> bool:
    return name.lower().endswith(".json")


def entry_files(*given: Path) -> list[Path]:
    """These files, and the entries under these folders. What links reach twice is listed once.

    A folder or a link that cannot be looked into is listed itself, so that reading it says why.
    """
    files: dict[str, Path] = {}
    for path in given:
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            raise BadInput(f"{path} does not exist") from None
        except OSError:
            pass
        found: dict[str, Path] = {}
        # A file's arrays lie beside it, and not beside a link to it.
        for file in sorted(_under(path), key=os.path.islink) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.realpath(file), file)
        for real, file in sorted(found.items(), key=lambda item: str(item[1])):
            files.setdefault(real, file)
    return list(files.values())


def _under(root: Path) -> Iterator[Path]:
    waiting, visited = collections.deque([root]), set()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(folder) as listing:
                items = sorted(listing, key=lambda item: item.name)
        except OSError:
            yield folder
            continue
        for item in items:
            path = folder / item.name
            if item.is_symlink() and os.path.isdir(path):
                waiting.append(path)  # Last, so that a folder goes by its own name if it can.
            elif item.is_dir(follow_symlinks=False):
                waiting.appendleft(path)
            elif item.name.startswith("."):
                continue  # Hidden files are editors' and file managers' own.
            elif is_entry_name(item.name) or (item.is_symlink() and not os.path.exists(path)):
                yield path
