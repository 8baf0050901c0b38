"""The commands that only read the corpus. None of them imports a runtime."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seqfuzz.fuzz.commands import options
from seqfuzz.fuzz.errors import ExitCode

if TYPE_CHECKING:
    from seqfuzz.fuzz.entry import Entry
    from seqfuzz.fuzz.store import Corpus

finding_options = options.together(
    click.argument("finding"), options.corpus_option, options.bundled_option
)
filter_options = options.together(
    click.option(
        "--status",
        metavar="STATUS,...",
        multiple=True,
        help="new, open, fixed, ignored, duplicate.",
    ),
    click.option("--stage", metavar="GLOB,...", multiple=True, help="The blamed stage."),
    click.option("--device", metavar="CPU|GPU", help="Where it is known to fail."),
    click.option("--feature", metavar="FEATURE,...", multiple=True, help="It needs all of these."),
)


def selected(given: options.Given, corpus: "Corpus") -> list[tuple[Path, "Entry"]]:
    """The entries that pass the filter options, worst first."""
    from seqfuzz.fuzz import inputs
    from seqfuzz.fuzz.triage.listing import Filter, worst_first

    wanted = Filter(
        frozenset(map(inputs.parse_status, inputs.items(",".join(given["status"])))),
        inputs.parse_stages(",".join(given["stage"]), {e.stage for e in corpus.entries.values()}),
        None if given["device"] is None else inputs.parse_device(given["device"]),
        inputs.parse_features(",".join(given["feature"])),
    )
    return worst_first({path: e for path, e in corpus.entries.items() if wanted.admits(e)})


def _named_entry(given: options.Given) -> "Entry":
    from seqfuzz.fuzz.store import find_entry, is_path, load_entry

    name = given["finding"]
    if is_path(name):
        return load_entry(Path(name))
    return find_entry(name, options.corpus_of(given))[1]


def print_list(shown: list[tuple[Path, "Entry"]], corpus: "Corpus") -> None:
    from seqfuzz.fuzz.triage.listing import counts_words
    from seqfuzz.fuzz.triage.screen import list_lines

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    if shown:
        click.echo("\n".join(list_lines([entry for _, entry in shown], width)))
    part = f"{len(shown):,} of " if len(shown) < len(corpus.entries) else ""
    click.echo(part + counts_words(corpus.entries.values()), err=True)


@click.command(name="list")
@filter_options
@options.corpus_option
@options.bundled_option
@options.json_option
def list_entries(**given: Any) -> ExitCode:
    """List the corpus, worst first."""
    from seqfuzz.fuzz.store import load_corpus
    from seqfuzz.fuzz.triage.listing import status_counts, summary_json

    corpus = load_corpus([options.corpus_of(given)], listing=True)
    shown = selected(given, corpus)
    if given["as_json"]:
        findings = [summary_json(*item) for item in shown]
        counts = status_counts(corpus.entries.values())
        options.print_json({"findings": findings, "counts": counts, "damaged": corpus.damaged})
    else:
        print_list(shown, corpus)
    options.print_errors(corpus.damaged)
    return ExitCode.BAD_INPUT if corpus.damaged else ExitCode.NOTHING_NEW


@click.command()
@finding_options
@options.json_option
def show(**given: Any) -> None:
    """Explain FINDING: an id, the start of one, or a path."""
    from seqfuzz.fuzz.store import Index, is_path, load_entry
    from seqfuzz.fuzz.triage.facts import facts_of
    from seqfuzz.fuzz.triage.listing import summary_json
    from seqfuzz.fuzz.triage.marking import alike
    from seqfuzz.fuzz.triage.screen import show_lines

    name, others = given["finding"], {}
    if is_path(name):
        path, entry = Path(name), load_entry(Path(name))
    else:
        index = Index(options.corpus_of(given))
        path, entry = next(iter(index.copies(name).items()))
        others = alike(entry, index)
    if given["as_json"]:
        more = {"note": entry.note, "routes": entry.routes, "alike": list(others)}
        options.print_json(summary_json(path, entry) | more | {"facts": facts_of(entry)})
    else:
        click.echo("\n".join(show_lines(path, entry, others)))


@click.command()
@finding_options
@options.plugin_option
def repro(**given: Any) -> None:
    """Print a standalone script for FINDING."""
    from seqfuzz.fuzz.repro import reproducer

    click.echo(reproducer(_named_entry(given)).encode(), nl=False)


@click.command()
@finding_options
@options.plugin_option
def draft(**given: Any) -> None:
    """Print a Markdown bug report for FINDING. Nothing is sent."""
    from seqfuzz.fuzz.triage.draft import draft as drafted

    click.echo(drafted(_named_entry(given)).encode(), nl=False)


@click.command()
@options.corpus_option
@options.bundled_option
@click.option(
    "--out", type=options.PATH, metavar="FILE", default="report.html", help="[report.html]"
)
@options.plugin_option
def report(**given: Any) -> ExitCode:
    """Write the corpus as one HTML file."""
    from seqfuzz.fuzz.atomic import ensure_writable_file
    from seqfuzz.fuzz.page.content import corpus_content
    from seqfuzz.fuzz.page.render import write_page
    from seqfuzz.fuzz.store import load_corpus
    from seqfuzz.fuzz.text import counted

    corpus = load_corpus([options.corpus_of(given)])
    ensure_writable_file(given["out"], "--out")
    write_page(given["out"], corpus_content(corpus))
    click.echo(f"Wrote {given['out']}, with {counted(len(corpus.entries), 'finding')}.")
    options.print_errors(corpus.damaged)
    return ExitCode.BAD_INPUT if corpus.damaged else ExitCode.NOTHING_NEW
