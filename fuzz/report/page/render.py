"""Join the page's files and its content into one document."""

import base64
import hashlib
import json
import string
from importlib import resources
from pathlib import Path
from typing import Any

from seqfuzz.fuzz.store.atomic import write_output

_SCRIPTS = ("dom.js", "charts.js", "grid.js", "finding.js", "table.js", "main.js")


def write_page(path: Path, content: dict[str, Any]) -> None:
    """Text reaches the page only as JSON, which the script puts into text nodes."""
    files = resources.files(__package__)
    style = files.joinpath("page.css").read_text("utf-8")
    script = "\n".join(files.joinpath(name).read_text("utf-8") for name in _SCRIPTS)
    page = string.Template(files.joinpath("page.html").read_text("utf-8")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # Without a "<", nothing in it can end the element.
        content=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
    write_output(path, page.encode())


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
