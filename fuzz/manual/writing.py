"""What the pages share."""

import inspect
import re
from collections.abc import Iterable, Sequence

from seqfuzz.fuzz.report import markdown

_MEMBER = re.compile(r"(?m)((?:^ {4}#: .*\n)*)^ {4}(\w+)(?::| =).*?(?: {2}#: (.*))?$")


def page_of(title: str, source: str, *parts: str) -> str:
    return (
        "\n\n".join([f"# {title}", f"`make docs` generates this page from {source}.", *parts])
        + "\n"
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Its cells are Markdown."""
    return markdown.table(header, rows, lambda cell: cell.replace("|", "\\|"))


def meanings(kind: type) -> dict[str, str]:
    """The `#:` comments on a class's fields, each behind its field or on the lines above."""
    return {
        name: behind or " ".join(re.findall(r"#: (.*)", above))
        for above, name, behind in _MEMBER.findall(inspect.getsource(kind))
        if above or behind
    }


def described(owner: object) -> str:
    """Its docstring, after the first paragraph."""
    return (inspect.getdoc(owner) or "").partition("\n\n")[2]
