"""`run` and `merge`."""

from typing import Any

import click

from seqfuzz.fuzz.campaign.display import Progress, print_summary, resume_command
from seqfuzz.fuzz.campaign.merge import merge_runs
from seqfuzz.fuzz.campaign.run import run_campaign
from seqfuzz.fuzz.campaign.tally import Tally
from seqfuzz.fuzz.cli import json_keys, options, requests, run_options
from seqfuzz.fuzz.errors import BadInput, ExitCode
from seqfuzz.fuzz.report.terminal import console


@click.command(epilog=json_keys.RUN)
@run_options.campaign_options
@run_options.setting_option
@click.option("--steer", metavar="WAY,...", default="pairs,corpus", help="Or none [pairs,corpus].")
@click.option("--repeat", type=options.PATH, metavar="DIR", help="Run a run folder's cases again.")
@click.option("--resume", type=options.PATH, metavar="DIR", help="Go on with a run that stopped.")
@click.option("--shard", metavar="3/8", help="Take one part of the cases; see `seqfuzz merge`.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask cluster.")
@run_options.python_option
def run(**given: Any) -> ExitCode:
    """Draw cases, and add each new bug to the corpus.

    Ctrl-C or SIGTERM ends a run early, with its summary. The run folder has `report.html` and
    `run.json`; `checkpoint.npz` for --resume and `merge`; `drawing.json` and `tasks.jsonl` for
    --repeat (up to 128 MiB, or over a million cases); a copy of each new entry in `findings/`;
    failures before shrinking in `failures/` (those that wait, and five of each other kind); and up
    to five of seqfuzz's own faults for each route in `faults/`. --out refuses a folder that holds a
    campaign.
    """
    request, earlier = requests.resumed(given) if given["resume"] else (requests.new(given), None)
    with Progress() as progress:
        tally = run_campaign(request, progress, earlier)
    _summarise(tally, given, can_resume=True)
    if tally.full_disk:
        raise BadInput(
            f"the disk that holds {tally.full_disk} is full. The corpus is intact.\n"
            f"Make room, and go on with: {resume_command(tally)}"
        )
    return tally.exit_code


@click.command(epilog=json_keys.MERGE)
@click.argument("folders", nargs=-1, required=True, type=options.PATH, metavar="DIR...")
@options.corpus_option
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="For the report [runs/<time>-merged]."
)
@run_options.plugin_option
@options.json_option
def merge(**given: Any) -> ExitCode:
    """Add up run folders, and store each of their new bugs once."""
    out = run_options.new_run_folder(given["out"], "merged")
    tally = merge_runs(given["folders"], given["corpus"], out)
    _summarise(tally, given, can_resume=False)
    return tally.exit_code


def _summarise(tally: Tally, given: options.Given, can_resume: bool) -> None:

    print_summary(console(stderr=given["as_json"]), tally, can_resume)
    if given["as_json"]:
        options.print_json(tally.as_json())
