"""`run` and `merge`."""

from typing import TYPE_CHECKING, Any

import click

from seqfuzz.fuzz.commands import options
from seqfuzz.fuzz.errors import BadInput, ExitCode

if TYPE_CHECKING:
    from seqfuzz.fuzz.tally import Tally


@click.command()
@options.campaign_options
@click.option("--steer", metavar="WAY,...", default="pairs,corpus", help="Or none [pairs,corpus].")
@click.option("--repeat", type=options.PATH, metavar="DIR", help="Run a run folder's cases again.")
@click.option("--resume", type=options.PATH, metavar="DIR", help="Go on with a run that stopped.")
@click.option("--shard", metavar="3/8", help="Take one part of the cases; see `seqfuzz merge`.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask cluster.")
@options.python_option
def run(**given: Any) -> ExitCode:
    """Draw cases, and add each new bug to the corpus."""
    from seqfuzz.fuzz import report
    from seqfuzz.fuzz.campaign import run_campaign
    from seqfuzz.fuzz.commands import requests

    request, earlier = requests.resumed(given) if given["resume"] else (requests.new(given), None)
    with report.Progress() as progress:
        tally = run_campaign(request, progress, earlier)
    _summarise(tally, given, can_resume=True)
    if tally.full_disk:
        raise BadInput(
            f"the disk that holds {tally.full_disk} is full. The corpus is intact.\n"
            f"Make room, and go on with: {report.resume_command(tally)}"
        )
    return tally.exit_code


@click.command()
@click.argument("folders", nargs=-1, required=True, type=options.PATH, metavar="DIR...")
@options.corpus_option
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="For the report [runs/<time>-merged]."
)
@options.plugin_option
@options.json_option
def merge(**given: Any) -> ExitCode:
    """Add up run folders, and store each of their new bugs once."""
    from seqfuzz.fuzz.merge import merge_runs

    out = options.new_run_folder(given["out"], "merged")
    tally = merge_runs(given["folders"], given["corpus"], out)
    _summarise(tally, given, can_resume=False)
    return tally.exit_code


def _summarise(tally: "Tally", given: options.Given, can_resume: bool) -> None:
    from seqfuzz.fuzz import report

    report.print_summary(report.console(stderr=given["as_json"]), tally, can_resume)
    if given["as_json"]:
        options.print_json(tally.as_json())
