"""Versioned JSON files, with their large arrays in an .npz. What is read may be a stranger's."""

import io
import json
import math
import os
import re
import stat
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from seqfuzz.fuzz.store.atomic import write_atomically
from seqfuzz.strategies.arrays import Array, is_absurd
from seqfuzz.strategies.data import codec

FORMAT = 1

MIB = 2**20
MAX_TEXT = 8 * MIB
MAX_ARRAYS = 256 * MIB  # Unpacked, as float64.

_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)


def write_document(path: Path, fields: object) -> None:
    """Write attrs data or a dict."""
    large: dict[str, Array] = {}
    text = codec.dumps({"format": FORMAT, **codec.encode(fields, large)}) + "\n"
    if large:
        archive = io.BytesIO()
        np.savez_compressed(archive, allow_pickle=False, **large)
        write_atomically(path.with_suffix(".npz"), archive.getvalue())
    write_atomically(path, text.encode(errors="backslashreplace"))
    if not large:
        path.with_suffix(".npz").unlink(missing_ok=True)


def write_bundle(path: Path, fields: object) -> None:
    """The JSON and its arrays in one .npz, so that replacing both is a single step."""
    large: dict[str, Array] = {}
    text = json.dumps({"format": FORMAT, **codec.encode(fields, large)})
    archive = io.BytesIO()
    np.savez_compressed(
        archive, allow_pickle=False, json=np.frombuffer(text.encode(), np.uint8), **large
    )
    write_atomically(path, archive.getvalue())


def read_bundle(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays = read_arrays(path)
    if "json" not in arrays:
        raise ValueError("it is not a file of seqfuzz's")
    return _parse(arrays.pop("json").tobytes()), arrays


def remove_document(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".npz").unlink(missing_ok=True)


def read_fields(path: Path) -> dict[str, Any]:
    """The file's JSON object, less its format. A ValueError says what is wrong with it."""
    _require_plain_file(path, MAX_TEXT)
    return _parse(path.read_bytes())


def _parse(content: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(_syntax_problem(error)) from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except UnicodeError:
        raise ValueError("not UTF-8 text. Save it as UTF-8.") from None
    version = fields.pop("format", None) if isinstance(fields, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f'not a corpus entry: it has no "format" number. Write "format": {FORMAT}')
    if version > FORMAT:
        raise ValueError(f"has format {version}, and this seqfuzz reads up to {FORMAT}: upgrade it")
    return dict(fields)


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays beside the document at `path`."""
    path = path.with_suffix(".npz")
    if not path.exists():
        return {}
    try:
        _require_plain_file(path, MAX_ARRAYS)
        with zipfile.ZipFile(path) as archive:
            # A small file can declare any size, so the headers are read before the data.
            if 8 * sum(_elements(archive, member) for member in archive.infolist()) > MAX_ARRAYS:
                raise ValueError(f"they unpack to more than {MAX_ARRAYS // MIB} MiB")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise ValueError(f"its arrays in {path.name} are damaged: {error}") from None


def _require_plain_file(path: Path, limit: int) -> None:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        os.scandir(path).close()  # If the folder is shut, that is the thing to say.
    if not stat.S_ISREG(status.st_mode):  # Reading a pipe or a device might never end.
        raise ValueError("not a plain file")
    if status.st_size > limit:
        raise ValueError(f"too large: the limit is {limit // MIB} MiB")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated = next(
            key for (key, _), kept in zip(pairs, [*fields, None], strict=False) if key != kept
        )
        raise ValueError(f"{repeated}: this field is given twice. Keep one.")
    return fields


def _syntax_problem(error: json.JSONDecodeError) -> str:
    if marker := _CONFLICT.search(error.doc):
        line = error.doc.count("\n", 0, marker.start()) + 1
        return f"has a git conflict at line {line}. Keep the lines you want, without the markers."
    problem = error.msg.removesuffix(" at")
    return f"not valid JSON: {problem} at line {error.lineno}, column {error.colno}"


def _elements(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) != (1, 0):
            raise ValueError(f"{member.filename} is not an array as seqfuzz writes them")
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "biuf" or is_absurd(shape) or min(shape, default=0) < 0:
        raise ValueError(f"{member.filename} declares the shape {shape} and the type {dtype}")
    return math.prod(shape)
