"""`run` and `replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seqfuzz.fuzz.commands import options
from seqfuzz.fuzz.errors import BadInput, ExitCode

if TYPE_CHECKING:
    from seqfuzz.fuzz.plan import Request

_RECORDED = {
    **{name: f"--{name}" for name in ("seed", "routes", "cases", "device", "steer")},
    "required": "--with",
    "unwanted": "--without",
}


@click.command()
@options.campaign_options
@click.option("--steer", metavar="WAY,...", default="pairs,corpus", help="Or none [pairs,corpus].")
@click.option("--repeat", type=options.PATH, metavar="DIR", help="Run a run folder's cases again.")
@options.python_option
def run(**given: Any) -> ExitCode:
    """Draw cases, and add each new bug to the corpus."""
    from seqfuzz.fuzz import report
    from seqfuzz.fuzz.campaign import run_campaign

    request = _request_of(given)
    with report.Progress() as progress:
        tally = run_campaign(request, progress)
    report.print_summary(report.console(stderr=given["as_json"]), tally)
    if given["as_json"]:
        options.print_json(tally.as_json())
    return tally.exit_code


def _request_of(given: options.Given) -> "Request":
    import attrs

    from seqfuzz.fuzz.journal import read_recording
    from seqfuzz.fuzz.steering import parse_steering

    if given["repeat"] is None:
        steer = parse_steering(given["steer"])
        return attrs.evolve(options.request_of(given, given["python"]), steer=steer)
    context = click.get_current_context()
    for name, flag in _RECORDED.items():
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
            raise BadInput(f"--repeat takes {flag} from the run folder. Leave {flag} out.")
    recording = read_recording(given["repeat"])
    if given["out"] and given["out"].resolve() == given["repeat"].resolve():
        raise BadInput("--out would overwrite the run folder that --repeat reads. Choose another.")
    drawing = recording.drawing
    recorded = {"seed": drawing.seed, "routes": recording.routes, "cases": len(recording.lines)}
    return attrs.evolve(
        options.request_of({**given, **recorded}, given["python"]),
        device=drawing.device,
        required=drawing.required,
        unwanted=drawing.unwanted,
        repeat=recording,
    )


@click.command()
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[FILE_OR_DIR]...")
@options.bundled_option
@click.option("--device", metavar="CPU|GPU", help="[CPU, and GPU for GPU-only entries]")
@options.python_option
@click.option("--require", is_flag=True, help="Fail where a runtime or device is missing.")
@click.option("--strict", is_flag=True, help="Fail on entries that nobody has triaged.")
@click.option("--junit", type=options.PATH, metavar="FILE", help="Write JUnit XML.")
@click.option("--summary", type=options.PATH, metavar="FILE", help="Append a Markdown summary.")
@options.workers_option
@options.limit_options
@options.plugin_option
@options.supplied_options
@options.json_option
def replay(**given: Any) -> ExitCode:
    """Run corpus entries again [all under corpus/]."""
    from seqfuzz.fuzz import atomic, inputs, report, store
    from seqfuzz.fuzz.replay import Replayer
    from seqfuzz.fuzz.replay_report import ReplayReport, bug_line, result_line

    device = None if given["device"] is None else inputs.parse_device(given["device"])
    paths = [*given["paths"], *[store.BUNDLED] * given["bundled"]]
    if not paths and not Path("corpus").exists():
        raise BadInput("corpus does not exist. Name a folder, or use --bundled for seqfuzz's own.")
    corpus = store.load_corpus(paths or [Path("corpus")])
    for flag in filter(given.get, ("junit", "summary")):
        atomic.ensure_writable_file(given[flag], f"--{flag}")
    out, line = (
        report.console(stderr=given["as_json"]),
        bug_line if given["bundled"] else result_line,
    )
    places = options.places_of(given, device)
    replayer = Replayer(places, given["require"], given["strict"])
    replayed = []
    for result in replayer.replay_all(corpus.entries, options.workers_of(given)):
        replayed.append(result)
        out.print(line(result))
    results = ReplayReport(sorted(replayed, key=lambda result: result.path), corpus.damaged)
    out.print(results.summary)
    if given["bundled"]:
        out.print(results.bugs_summary, style="bold")
    options.print_errors(corpus.damaged)
    if given["junit"]:
        atomic.write_output(given["junit"], results.as_junit())
    if given["summary"]:
        with given["summary"].open("a", encoding="utf-8") as file:
            file.write(results.as_markdown())
    if given["as_json"]:
        options.print_json(results.as_json())
    return results.exit_code
