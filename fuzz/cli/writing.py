"""`repro`, `draft` and `report`, which write entries out for others to read."""

from pathlib import Path
from typing import Any

import click

from seqfuzz.fuzz.cli import options, run_options
from seqfuzz.fuzz.cli.reading import finding_options
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.report.draft import draft as drafted
from seqfuzz.fuzz.report.page.content import corpus_content
from seqfuzz.fuzz.report.page.render import write_page
from seqfuzz.fuzz.report.trackers import tracker_of
from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.fuzz.store.atomic import ensure_writable_file
from seqfuzz.fuzz.store.corpus import find_entry, is_path, load_corpus, load_entry
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.strategies.text import counted

LONGEST_ISSUE = 65_536  # Characters, on GitHub.


def _named_entry(given: options.Given) -> Entry:
    name = given["finding"]
    if is_path(name):
        return load_entry(Path(name))
    return find_entry(name, options.corpus_of(given))[1]


@click.command()
@finding_options
@run_options.plugin_option
def repro(**given: Any) -> None:
    """Print a standalone script for FINDING."""
    click.echo(reproducer(_named_entry(given)).encode(), nl=False)


@click.command()
@finding_options
@run_options.plugin_option
def draft(**given: Any) -> None:
    """Print a Markdown bug report for FINDING. Nothing is sent."""
    entry = _named_entry(given)
    click.echo((text := drafted(entry)).encode(), nl=False)
    if not entry.shrunk or len(text) > LONGEST_ISSUE:
        why = "It is too long for an issue" if entry.shrunk else "Its case is not fully shrunk"
        click.echo(f"\nNot ready to file. {why}: run `seqfuzz reduce {entry.id}`.", err=True)
    elif tracker := tracker_of(entry.stage, entry.route):
        address = f"https://github.com/{tracker}/issues"
        click.echo(f"\nSearch for it, and file it, at {address}", err=True)


@click.command()
@options.corpus_option
@options.bundled_option
@click.option(
    "--out", type=options.PATH, metavar="FILE", default="report.html", help="[report.html]"
)
@run_options.plugin_option
def report(**given: Any) -> ExitCode:
    """Write the corpus as one HTML file."""
    corpus = load_corpus([options.corpus_of(given)])
    ensure_writable_file(given["out"], "--out")
    write_page(given["out"], corpus_content(corpus))
    click.echo(f"Wrote {given['out']}, with {counted(len(corpus.entries), 'finding')}.")
    options.print_errors(corpus.damaged)
    return ExitCode.BAD_INPUT if corpus.damaged else ExitCode.NOTHING_NEW
