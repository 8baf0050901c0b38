"""Text from users and runtimes, inside Markdown."""

import re
from collections.abc import Callable, Iterable, Sequence

from seqfuzz.strategies.text import one_line

# An underscore between letters or digits is no emphasis, and names are full of those.
_MARKUP = re.compile(r"[\\`*\[\]<>#|~&$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)([-+=.)])(?=[\s=-]|$)")


def text(plain: str) -> str:
    escaped = _BLOCK_START.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", one_line(plain)))
    # GitHub would notify whoever is named after an at sign, even an escaped one.
    return re.sub(r"(?<!\w)@(?=\w)", "@&#8203;", escaped)


def fenced(content: str, language: str = "") -> str:
    longest = max(map(len, re.findall("`+", content)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{content.rstrip()}\n{fence}"


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], escaped: Callable[[str], str] = text
) -> str:
    lines = [header, ["---"] * len(header), *([*map(escaped, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
