"""Entries in the terminal. click drops the colours where the output is not one."""

import shutil
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from seqfuzz.fuzz.report.facts import LONGEST_LINE, facts_of, status_words
from seqfuzz.fuzz.store.entry import Entry, Kind, Status
from seqfuzz.strategies.text import clipped, one_line

LABEL_WIDTH = 11
WIDEST = 110

_STATUS_COLOURS = {Status.NEW: "red", Status.OPEN: "yellow", Status.FIXED: "green"}
_KIND_WIDTH = max(map(len, Kind))
_STRESSED = ("Wrong", "Failure", "Diagnosis")


def _status(entry: Entry, words: str) -> str:
    colour = _STATUS_COLOURS.get(entry.status)
    return click.style(words, fg=colour, dim=colour is None or None)


def list_lines(entries: list[Entry], width: int | None) -> Iterator[str]:
    """One line each. With a width, titles are cut to it."""
    status_width = max((len(entry.status) for entry in entries), default=0)
    for entry in entries:
        status, kind = f"{entry.status:{status_width}}", f"{entry.kind:{_KIND_WIDTH}}"
        title = one_line(entry.title)
        if width:
            title = clipped(title, max(20, width - len(f"{entry.id}  {status}  {kind}  ")))
        yield f"{entry.id}  {_status(entry, status)}  {kind}  {title}"


def show_lines(path: Path, entry: Entry, alike: Mapping[str, str]) -> Iterator[str]:
    width = max(40, min(shutil.get_terminal_size((100, 0)).columns, WIDEST))
    for line in textwrap.wrap(clipped(one_line(entry.title), LONGEST_LINE), width):
        yield click.style(line, bold=True)
    status, facts = _status(entry, clipped(status_words(entry), LONGEST_LINE)), facts_of(entry)
    [impact] = facts.pop("Impact")  # Up here, so that an entry fits on a screen.
    yield f"{entry.id}  {entry.kind}  {status}  {click.style(impact, dim=True)}"
    yield from textwrap.wrap(clipped(one_line(entry.note), 2 * LONGEST_LINE), width)
    yield ""
    more = {"Alike": ["; ".join(map(" ".join, alike.items()))], "File": [one_line(str(path))]}
    for label, lines in (facts | more).items():
        wrapped = (
            part
            for line in lines
            for part in textwrap.wrap(
                line, width - LABEL_WIDTH, break_long_words=False, break_on_hyphens=False
            )
        )
        for index, part in enumerate(wrapped):
            heading = click.style(f"{'' if index else label:{LABEL_WIDTH}}", fg="cyan")
            yield heading + (click.style(part, bold=True) if label in _STRESSED else part)
