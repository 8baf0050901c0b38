"""The command line. Commands import what they need, so that `--help` is quick."""

import json
import os
import secrets
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from seqfuzz import __version__
from seqfuzz.fuzz.env_cli import env
from seqfuzz.fuzz.errors import BadInput, ExitCode

if TYPE_CHECKING:
    from seqfuzz.oracles.pool import WorkerSettings

DEFAULT_DURATION = "2m"
MEMORY_PER_WORKER = 2 * 2**30  # A lane with as many runtimes as it keeps at once.

_PATH = click.Path(path_type=Path, readable=False)
_POSITIVE = click.IntRange(min=1)

python_option = click.option(
    "--python", metavar="PATH|NAME", help="The workers' interpreter, or environment."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
corpus_option = click.option(
    "--corpus", type=_PATH, metavar="DIR", default="corpus", help="Where findings are kept."
)
timeout_option = click.option(
    "--timeout", metavar="TIME", default="30s", help="When one step counts as a hang [30s]."
)
memory_option = click.option(
    "--memory-limit", type=_POSITIVE, metavar="MIB", default=4096, help="For one worker [4096]."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def commands() -> None:
    """A differential fuzzer for recurrent and stateful neural models.

    Exit codes: 0 nothing new; 1 a new finding or a failed replay; 2 bad input or no such device;
    3 a harness fault, or nothing was judged.
    """


commands.add_command(env)


@commands.command()
@click.option("--duration", metavar="TIME", help="90s, 10m, 1h30m [2m, unless --cases is given].")
@click.option("--cases", type=_POSITIVE, metavar="N", help="Stop after this many cases.")
@click.option("--device", metavar="CPU|GPU", default="CPU", help="It never falls back [CPU].")
@click.option(
    "--routes", metavar="GLOB,...", multiple=True, help="Which routes [all that are installed]."
)
@click.option("--seed", type=int, metavar="N", help="The same seed draws the same cases.")
@click.option(
    "--workers", type=click.IntRange(1, 1024), metavar="N", help="Default: one for each core."
)
@click.option(
    "--with", "required", metavar="FEATURE,...", multiple=True, help="Features that every case has."
)
@click.option(
    "--without", "unwanted", metavar="FEATURE,...", multiple=True, help="Features that no case has."
)
@python_option
@corpus_option
@click.option("--out", type=_PATH, metavar="DIR", help="The run folder [runs/<time>-<seed>].")
@timeout_option
@memory_option
@json_option
def run(**given: Any) -> ExitCode:
    """Draw cases, and add each new bug to the corpus."""
    from seqfuzz.fuzz import inputs, report
    from seqfuzz.fuzz.campaign import run_campaign
    from seqfuzz.fuzz.plan import Request

    seed = secrets.randbelow(10**6) if given["seed"] is None else given["seed"]
    duration = given["duration"]
    if duration is None and given["cases"] is None:
        duration = DEFAULT_DURATION
    request = Request(
        duration=None if duration is None else inputs.parse_duration(duration),
        cases=given["cases"],
        device=inputs.parse_device(given["device"]),
        routes=inputs.select_routes(",".join(given["routes"]), given["python"]),
        seed=seed,
        workers=given["workers"] or _default_workers(),
        required=inputs.parse_features(",".join(given["required"])),
        unwanted=inputs.parse_features(",".join(given["unwanted"])),
        settings=_worker_settings(given),
        corpus=given["corpus"],
        out=given["out"] or Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{seed}"),
    )
    with report.Progress() as progress:
        tally = run_campaign(request, progress)
    report.print_summary(report.console(stderr=given["as_json"]), tally)
    if given["as_json"]:
        click.echo(json.dumps(tally.as_json()))
    return tally.exit_code


@commands.command()
@click.argument("paths", nargs=-1, type=_PATH, metavar="[FILE_OR_DIR]...")
@click.option("--device", metavar="CPU|GPU", help="[CPU, and GPU for GPU-only entries]")
@python_option
@click.option("--require", is_flag=True, help="Fail where a runtime or device is missing.")
@click.option("--junit", type=_PATH, metavar="FILE", help="Write JUnit XML.")
@timeout_option
@memory_option
@json_option
def replay(**given: Any) -> ExitCode:
    """Run corpus entries again [all under corpus/]."""
    from seqfuzz.fuzz import atomic, inputs, report, store
    from seqfuzz.fuzz.replay import Replayer, in_replay_order
    from seqfuzz.fuzz.replay_report import ReplayReport, result_line
    from seqfuzz.oracles.differential import Runner

    device = None if given["device"] is None else inputs.parse_device(given["device"])
    corpus = store.load_corpus(given["paths"] or [Path("corpus")])
    if junit := given["junit"]:
        if junit.is_dir():
            raise BadInput(f"--junit takes a file, and {junit} is a folder")
        atomic.ensure_writable(junit.parent, "folder")
    out = report.console(stderr=given["as_json"])
    results = ReplayReport([], corpus.damaged)
    with Runner(_worker_settings(given)) as runner:
        replayer = Replayer(runner, device, given["require"])
        for path, entry in in_replay_order(corpus.entries):
            results.results.append(replayer.replay(path, entry))
            out.print(result_line(results.results[-1]))
    out.print(results.summary)
    for message in corpus.damaged:
        click.echo(f"error: {message}", err=True)
    if junit:
        atomic.write_atomically(junit, results.as_junit())
    if given["as_json"]:
        click.echo(json.dumps(results.as_json()))
    return results.exit_code


@commands.command()
@click.argument("finding")
@corpus_option
def repro(finding: str, corpus: Path) -> None:
    """Print a standalone script for FINDING, an id or a path."""
    from seqfuzz.fuzz.repro import reproducer
    from seqfuzz.fuzz.store import find_entry

    click.echo(reproducer(find_entry(finding, corpus)).encode(), nl=False)


@commands.command(name="list")
@corpus_option
def list_entries(corpus: Path) -> ExitCode:
    """List the corpus, with unread entries first."""
    from seqfuzz.fuzz.entry import Status
    from seqfuzz.fuzz.store import load_corpus
    from seqfuzz.fuzz.text import one_line

    loaded = load_corpus([corpus])
    for entry in sorted(loaded.entries.values(), key=lambda e: list(Status).index(e.status)):
        click.echo(f"{one_line(entry.id)}  {entry.status:5}  {one_line(entry.title)}")
    for message in loaded.damaged:
        click.echo(f"error: {message}", err=True)
    return ExitCode.BAD_INPUT if loaded.damaged else ExitCode.NOTHING_NEW


@commands.command()
@python_option
@json_option
def routes(python: str | None, as_json: bool) -> None:
    """Show which routes are ready, and on which devices."""
    import attrs

    from seqfuzz.fuzz.inputs import parse_interpreter
    from seqfuzz.fuzz.readiness import check_routes, readiness_lines
    from seqfuzz.fuzz.store import FORMAT

    report = check_routes(parse_interpreter(python))
    if as_json:
        described = {name: attrs.asdict(route) for name, route in report.items()}
        click.echo(json.dumps({"format": FORMAT, "routes": described}))
    else:
        click.echo("\n".join(readiness_lines(report)))


def _worker_settings(given: dict[str, Any]) -> "WorkerSettings":
    import attrs

    from seqfuzz.fuzz.inputs import parse_duration, parse_interpreter

    limits = {"timeout": parse_duration(given["timeout"]), "memory_limit": given["memory_limit"]}
    return attrs.evolve(parse_interpreter(given["python"]), **limits)


def _default_workers() -> int:
    import psutil

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, psutil.virtual_memory().total // MEMORY_PER_WORKER))


def main(arguments: list[str] | None = None) -> NoReturn:
    try:
        sys.exit(commands.main(arguments, prog_name="seqfuzz", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        click.echo(f"error: {error.format_message()}", err=True)
    except BadInput as error:
        click.echo(f"error: {error}", err=True)
    except OSError as error:
        click.echo(f"error: {error.filename or 'seqfuzz'}: {error.strerror or error}", err=True)
    except click.Abort:
        sys.exit(130)
    except Exception:
        # Python's own exit code would be 1, which here means a new finding.
        sys.excepthook(*sys.exc_info())
        sys.exit(ExitCode.HARNESS_FAULT)
    sys.exit(ExitCode.BAD_INPUT)
