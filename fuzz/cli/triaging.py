"""The commands that change entries."""

import sys
from pathlib import Path
from typing import Any

import click

from seqfuzz.fuzz.cli import options, run_options
from seqfuzz.fuzz.cli.reading import filter_options, print_list, selected
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.installation.inputs import parse_duration, parse_status
from seqfuzz.fuzz.installation.parallel import map_by_route
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.installation.selection import parse_routes
from seqfuzz.fuzz.report.facts import status_words
from seqfuzz.fuzz.report.listing import counts_words
from seqfuzz.fuzz.store.corpus import Corpus, Index, find_copies, find_entry, load_corpus
from seqfuzz.fuzz.store.entry import OF_VALUES
from seqfuzz.fuzz.triage import marking
from seqfuzz.fuzz.triage.rework import ask_routes, bugs_in, diagnose_entry, reduce_entry, size_words
from seqfuzz.fuzz.triage.walk import Walk
from seqfuzz.oracles.differential import Runner
from seqfuzz.strategies.text import clock


@click.command()
@filter_options
@options.corpus_option
@run_options.python_option
@run_options.limit_options
@run_options.plugin_option
@run_options.user_model_options
def triage(**given: Any) -> ExitCode:
    """Walk through the new findings, with one key for each decision."""
    folder = given["corpus"]
    corpus = load_corpus([folder])
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        print_list(selected(given, corpus), corpus)
        click.echo("This is no terminal, so they are only listed. See `seqfuzz mark`.", err=True)
    else:
        waiting = selected(given | {"status": given["status"] or ["new"]}, corpus)
        if paths := list({entry.id: path for path, entry in waiting}.values()):
            Walk(paths, Index(folder), run_options.places_of(given)).run()
            corpus = load_corpus([folder])
        else:
            click.echo("Nothing is waiting. `seqfuzz triage --status open` shows those again.")
        click.echo(counts_words(corpus.entries.values()))
    options.print_errors(corpus.damaged)
    return ExitCode.BAD_INPUT if corpus.damaged else ExitCode.NOTHING_NEW


@click.command()
@click.argument("finding")
@click.argument("status", required=False, metavar="[open|fixed|ignored|duplicate|new]")
@click.option("--reason", metavar="TEXT", help="Why. The status ignored needs one.")
@click.option("--upstream", metavar="URL", help="The report in the runtime's tracker.")
@click.option("--of", "original", metavar="FINDING", help="The entry that a duplicate repeats.")
@click.option("--title", metavar="TEXT", help="Replace the title.")
@click.option("--note", metavar="TEXT", help="Replace the note.")
@click.option("--spec", metavar="TEXT", help="Where a spec or manual says what should happen.")
@options.corpus_option
def mark(finding: str, status: str | None, corpus: Path, **texts: str | None) -> None:
    """Record a decision on FINDING."""
    if status is None and all(text is None for text in texts.values()):
        raise click.UsageError("give a status: open, fixed, ignored, duplicate or new")
    wanted = marking.Mark(None if status is None else parse_status(status), **texts)
    _, entry = marking.mark(finding, lambda name: find_copies(name, corpus), wanted)
    click.echo(f"{entry.id} is {status_words(entry)}")


@click.command()
@click.argument("finding")
@click.option("--duration", metavar="TIME", default="10m", help="Shrink for at most this [10m].")
@options.corpus_option
@run_options.python_option
@run_options.limit_options
@run_options.plugin_option
@run_options.user_model_options
def reduce(**given: Any) -> None:
    """Shrink FINDING further, and store it if it got smaller."""
    seconds = parse_duration(given["duration"])
    path, entry = find_entry(given["finding"], given["corpus"])
    places = run_options.places_of(given)
    click.echo(
        f"Shrinking {entry.id} for up to {clock(seconds)}, from: {size_words(entry)}", err=True
    )
    reduced = reduce_entry(path, entry, given["corpus"], places, seconds)
    if reduced is entry:
        click.echo(f"No smaller case was found, so {entry.id} stays as it is.")
    else:
        click.echo(f"{entry.id} is now: {size_words(reduced)}")
    if not reduced.shrunk:
        click.echo("The time ran out before it was finished. Give it a longer --duration.")


@click.command()
@click.argument("findings", nargs=-1, metavar="[FINDING]...")
@click.option("--routes", metavar="GLOB,...", multiple=True, help="Also ask these for a verdict.")
@options.corpus_option
@run_options.python_option
@run_options.workers_option
@run_options.limit_options
@run_options.plugin_option
def diagnose(**given: Any) -> ExitCode:
    """Work out what the runtime did instead [for all wrong values]."""
    named = dict(find_entry(name, given["corpus"]) for name in given["findings"])
    corpus = Corpus(named, []) if named else load_corpus([given["corpus"]])
    asked = parse_routes(",".join(given["routes"])) if given["routes"] else {}
    places, workers = (
        Places(run_options.settings_of(given, given["python"])),
        run_options.workers_of(given),
    )
    bugs = bugs_in(given["corpus"]) if named else corpus.bugs

    def work(runner: Runner, path: Path) -> tuple[bool, str]:
        return diagnose_entry(runner, path, corpus.entries[path], places, bugs)

    wanted = [(e.route, p) for p, e in corpus.entries.items() if named or e.kind in OF_VALUES]
    ran = []
    for succeeded, line in map_by_route(wanted, work, places.settings, workers):
        click.echo(line)
        ran.append(succeeded)
    if routes := [route for route in places.installed if route in asked]:
        for line in ask_routes(corpus.entries, routes, places, workers):
            click.echo(line)
    options.print_errors(corpus.damaged)
    if corpus.damaged:
        return ExitCode.BAD_INPUT
    return ExitCode.HARNESS_FAULT if ran and not any(ran) else ExitCode.NOTHING_NEW
