"""`replay`."""

from pathlib import Path
from typing import Any

import click

from seqfuzz.fuzz.cli import json_keys, options, run_options
from seqfuzz.fuzz.errors import BadInput, ExitCode
from seqfuzz.fuzz.replay.rerun import Replayer
from seqfuzz.fuzz.replay.results import ReplayReport, bug_line, result_line
from seqfuzz.fuzz.report.terminal import console
from seqfuzz.fuzz.store import atomic
from seqfuzz.fuzz.store.corpus import BUNDLED, load_corpus


@click.command(epilog=json_keys.REPLAY)
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[FILE_OR_DIR]...")
@click.option("--corpus", type=options.PATH, metavar="DIR", help="The same as naming that folder.")
@options.bundled_option
@click.option("--device", metavar="CPU|GPU", help="[CPU, and GPU for GPU-only entries]")
@run_options.emulate_option
@run_options.python_option
@click.option("--require", is_flag=True, help="Fail where a runtime, or that device, is missing.")
@click.option("--strict", is_flag=True, help="Fail on entries that nobody has triaged.")
@click.option("--junit", type=options.PATH, metavar="FILE", help="Write JUnit XML.")
@click.option("--summary", type=options.PATH, metavar="FILE", help="Append a Markdown summary.")
@run_options.workers_option
@run_options.limit_options
@run_options.plugin_option
@run_options.user_model_options
@options.json_option
def replay(**given: Any) -> ExitCode:
    """Run corpus entries again [all under corpus/].

    Each runs in a fresh process: on the CPU, unless it is GPU-only or --device says otherwise. An
    entry is any .json file that is not hidden. Links are followed, and a file that is reached twice
    counts once. What cannot be read makes the exit code 2, after the rest has run. In JUnit, an
    expected failure is `skipped`, as in pytest.
    """
    device = None if given["device"] is None else run_options.device_of(given)
    paths = [*given["paths"], *filter(None, [given["corpus"]]), *[BUNDLED] * given["bundled"]]
    if not paths and not Path("corpus").exists():
        raise BadInput("corpus does not exist. Name a folder, or use --bundled for seqfuzz's own.")
    corpus = load_corpus(paths or [Path("corpus")])
    for flag in filter(given.get, ("junit", "summary")):
        atomic.ensure_writable_file(given[flag], f"--{flag}")
    out, line = (
        console(stderr=given["as_json"]),
        bug_line if given["bundled"] else result_line,
    )
    places = run_options.places_of(given, device)
    replayer = Replayer(places, given["require"], given["strict"])
    replayed = []
    for result in replayer.replay_all(corpus.entries, run_options.workers_of(given)):
        replayed.append(result)
        out.print(line(result))
    results = ReplayReport(sorted(replayed, key=lambda result: result.path), corpus.damaged)
    options.print_errors(corpus.damaged)
    out.print(results.summary)
    if given["bundled"]:
        out.print(results.bugs_summary, style="bold")
    if results.not_tested:
        out.print("\n  ".join(["Not tested:", *results.not_tested]))
    if given["junit"]:
        atomic.write_output(given["junit"], results.as_junit())
    if given["summary"]:
        with given["summary"].open("a", encoding="utf-8") as file:
            file.write(results.as_markdown())
    if given["as_json"]:
        options.print_json(results.as_json())
    return results.exit_code
