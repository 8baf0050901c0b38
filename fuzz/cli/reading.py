"""`list` and `show`."""

import shutil
import sys
from pathlib import Path
from typing import Any

import click

from seqfuzz.fuzz.cli import json_keys, options
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.installation import inputs
from seqfuzz.fuzz.report.facts import facts_of
from seqfuzz.fuzz.report.listing import (
    Filter,
    counts_words,
    impact_words,
    status_counts,
    summary_json,
    worst_first,
)
from seqfuzz.fuzz.report.screen import list_lines, show_lines
from seqfuzz.fuzz.store.corpus import Corpus, Index, is_path, load_corpus, load_entry
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.fuzz.triage.lookalikes import alike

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


def selected(given: options.Given, corpus: Corpus) -> list[tuple[Path, Entry]]:
    """The entries that pass the filter options, worst first."""
    wanted = Filter(
        frozenset(map(inputs.parse_status, inputs.items(",".join(given["status"])))),
        inputs.parse_stages(",".join(given["stage"]), {e.stage for e in corpus.entries.values()}),
        None if given["device"] is None else inputs.parse_device(given["device"]),
        inputs.parse_features(",".join(given["feature"])),
    )
    return worst_first({path: e for path, e in corpus.entries.items() if wanted.admits(e)})


def print_list(shown: list[tuple[Path, Entry]], corpus: Corpus) -> None:

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    if shown:
        click.echo("\n".join(list_lines([entry for _, entry in shown], width)))
    part = f"{len(shown):,} of " if len(shown) < len(corpus.entries) else ""
    click.echo(part + counts_words(corpus.entries.values()), err=True)
    if shown:
        click.echo(f"Listed: {impact_words(entry for _, entry in shown)}", err=True)


@click.command(name="list", epilog=json_keys.LIST)
@filter_options
@options.corpus_option
@options.bundled_option
@options.json_option
def list_entries(**given: Any) -> ExitCode:
    """List the corpus, worst first."""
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


@click.command(epilog=json_keys.SHOW)
@finding_options
@options.json_option
def show(**given: Any) -> None:
    """Explain FINDING: an id, the start of one, or a path."""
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
