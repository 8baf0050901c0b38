"""`check`."""

from typing import Any

import click

from seqfuzz.fuzz.check.interface.hints import read_hints
from seqfuzz.fuzz.check.loop import run_check
from seqfuzz.fuzz.check.preparation import CheckRequest
from seqfuzz.fuzz.check.summary import CheckProgress, print_check_summary
from seqfuzz.fuzz.cli import options, run_options
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.installation.model_files import find_source
from seqfuzz.fuzz.report.terminal import console

_HINTS = {
    "state": ("INPUT=OUTPUT", "The output that feeds a state, or none."),
    "axis": ("AXIS=LOW..HIGH", "The size, or the sizes, of a dynamic axis."),
    "range": ("INPUT=LOW..HIGH", "An input's values [-1..1]."),
    "constant": ("INPUT=VALUE", "An input that never changes, such as a sample rate."),
    "role": ("INPUT=ROLE", "values, tokens, lengths, mask, positions or beams."),
    "shape": ("INPUT=DIM,...", "Sizes and axes' names, such as batch,time,8."),
}


@click.command()
@click.argument("model")
@options.together(
    *(
        click.option(f"--{flag}", metavar=form, multiple=True, help=meaning)
        for flag, (form, meaning) in _HINTS.items()
    )
)
@click.option("--config", type=options.PATH, metavar="FILE", help="Those six, as TOML tables.")
@click.option("--inputs", type=options.PATH, metavar="FILE.npz", help="Real data to start from.")
@click.option("--anonymise", is_flag=True, help="Replace a finding's names and weights (ONNX).")
@run_options.pickle_option
@run_options.campaign_options
@run_options.python_option
def check(**given: Any) -> ExitCode:
    """Does MODEL behave the same on each runtime?

    MODEL is an .onnx, OpenVINO .xml, .tflite, .keras or .pt2 file, or package.module:factory.
    """
    request = CheckRequest(
        hints=read_hints(given, given["config"], given["inputs"]),
        source=find_source(given["model"]),
        routes=",".join(given["routes"]),
        anonymise=given["anonymise"],
        allow_pickle=given["allow_pickle"],
        **run_options.campaign_fields(given, given["python"]),
    )
    tally = run_check(request, CheckProgress())
    print_check_summary(console(stderr=given["as_json"]), tally)
    if given["as_json"]:
        options.print_json(tally.as_json())
    return tally.exit_code
