"""The flags that any command may have, and its output."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.corpus import BUNDLED
from seqfuzz.fuzz.store.documents import FORMAT

C = TypeVar("C", bound=Callable[..., Any])
Given = dict[str, Any]


PATH = click.Path(path_type=Path, readable=False)


def together(*options: Callable[[C], C]) -> Callable[[C], C]:
    def apply(command: C) -> C:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
corpus_option = click.option(
    "--corpus", type=PATH, metavar="DIR", default="corpus", help="Where findings are kept."
)
bundled_option = click.option(
    "--bundled", is_flag=True, help="Use the corpus that comes with seqfuzz."
)


def corpus_of(given: Given) -> Path:
    """From --corpus and --bundled."""
    if given["bundled"] and given["corpus"] != Path("corpus"):
        raise BadInput("--bundled and --corpus each name a corpus. Give one of them.")
    if not given["bundled"] and not given["corpus"].exists():
        raise BadInput(f"{given['corpus']} does not exist. Use --corpus DIR, or --bundled.")
    return BUNDLED if given["bundled"] else Path(given["corpus"])


def print_json(fields: dict[str, Any]) -> None:

    click.echo(json.dumps({"format": FORMAT, **fields}))


def print_errors(messages: Iterable[str]) -> None:
    for message in messages:
        click.echo(f"error: {message}", err=True)
