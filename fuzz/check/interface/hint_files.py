"""The files of --config and --inputs. A small file can declare any size, so limits come first."""

import itertools
import math
import re
import tokenize
import tomllib
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.strategies.arrays import MAX_RANK, Array
from seqfuzz.strategies.text import clipped, one_line

LARGEST_CONFIG = 2**20  # Bytes.
DEEPEST_CONFIG = 16  # Brackets within brackets, and the parts of a dotted name.
MOST_NUMBERS = 2**25  # In all the arrays of --inputs.

_TEXT = re.compile(r""""(?:\\.|[^"\\\n])*+"?|'[^'\n]*'?|#.*""")
_DOTTED = re.compile(rf"(?:\.[\w \t-]++){{{DEEPEST_CONFIG}}}")
_DAMAGE = (ValueError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, tokenize.TokenError)
_SAVING = "Write it with numpy.savez(file, NAME=array)."


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(LARGEST_CONFIG + 1)
    if len(content) > LARGEST_CONFIG:
        raise BadInput(one_line(f"{path} is too large: the limit is {LARGEST_CONFIG // 2**20} MiB"))
    too_deep = one_line(f"{path} is nested too deeply: the limit is {DEEPEST_CONFIG} levels")
    try:
        bare = _TEXT.sub("_", text := content.decode("utf-8-sig"))
        depths = itertools.accumulate(1 if c in "[{" else -1 for c in bare if c in "[]{}")
        if max(depths, default=0) > DEEPEST_CONFIG or _DOTTED.search(bare):
            raise BadInput(too_deep)
        return tomllib.loads(text)
    except RecursionError:  # Text of several lines can mislead the count.
        raise BadInput(too_deep) from None
    except ValueError as error:
        raise BadInput(one_line(f"{path} is not valid TOML in UTF-8: {error}")) from None


def read_npz(path: Path) -> dict[str, Array]:
    path.stat()  # So that a missing file is called that.
    if not (path.is_file() and zipfile.is_zipfile(path)):
        raise BadInput(one_line(f"{path} is not an .npz file, or is cut short. {_SAVING}"))
    try:
        with zipfile.ZipFile(path) as archive:
            _check_headers(path, archive)
        with np.load(path, allow_pickle=False) as loaded:
            arrays = dict(loaded)
    except _DAMAGE as error:
        problem = clipped(str(error), 200)
        raise BadInput(one_line(f"{path} cannot be read: {problem}. {_SAVING}")) from None
    if not arrays:
        raise BadInput(one_line(f"{path} holds no arrays. {_SAVING}"))
    for name, values in arrays.items():
        if not (values.size and np.isfinite(values).all()):
            raise BadInput(one_line(f"{path}: {name} must hold finite numbers"))
    return arrays


def _check_headers(path: Path, archive: zipfile.ZipFile) -> None:
    formats, numbers = np.lib.format, 0
    for member in archive.infolist():
        with archive.open(member) as file:
            short = formats.read_magic(file) == (1, 0)
            read = formats.read_array_header_1_0 if short else formats.read_array_header_2_0
            shape, _, dtype = read(file)
        name = member.filename.removesuffix(".npy")
        if dtype.hasobject:
            raise ValueError("it holds pickled objects")
        if dtype.kind not in "biuf":
            raise BadInput(one_line(f"{path}: {name} must hold finite numbers"))
        numbers += math.prod(abs(size) or 1 for size in shape)
        if numbers > MOST_NUMBERS or len(shape) > MAX_RANK + 1:
            limits = f"{MOST_NUMBERS:,} numbers in all, and {MAX_RANK + 1} axes"
            declared = clipped(f"{name} has the shape {list(shape)}", 200)
            raise BadInput(one_line(f"{path} is too large: {declared}. The limit is {limits}."))
