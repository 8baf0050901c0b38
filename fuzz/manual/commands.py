"""The page of commands."""

import inspect
from collections.abc import Iterator

import click

from seqfuzz.fuzz.cli.main import COMMANDS, commands, load_command
from seqfuzz.fuzz.manual.writing import described, page_of, table


def page() -> str:
    leaves = {name: load_command(name) for name in COMMANDS}
    group = leaves.pop("env")
    assert isinstance(group, click.Group)
    leaves |= {f"env {name}": command for name, command in group.commands.items()}
    parts = (part for leaf in leaves.items() for part in _section(*leaf))
    return page_of("Commands", "`seqfuzz --help`", _plain(described(commands.callback)), *parts)


def _section(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    yield f"## {name}"
    yield f"`{' '.join(['seqfuzz', name, *command.collect_usage_pieces(context)])}`"
    yield _plain(command.help or "")
    records = (option.get_help_record(context) for option in command.params)
    if rows := [
        [f"`{flag}`", meaning.replace("<", "&lt;")] for flag, meaning in filter(None, records)
    ]:
        yield table(["Flag", "Meaning"], rows)
    if command.epilog:
        yield _plain(command.epilog)


def _plain(text: str) -> str:
    return inspect.cleandoc(text).replace("\b\n", "")
