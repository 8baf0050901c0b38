"""`check`."""

from typing import Any

import click

from seqfuzz.fuzz.check.interface.hints import GIVEN_ROLES, read_hints
from seqfuzz.fuzz.check.loop import run_check
from seqfuzz.fuzz.check.request import CheckRequest
from seqfuzz.fuzz.check.summary import CheckProgress, print_check_summary
from seqfuzz.fuzz.cli import json_keys, options, run_options
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.installation.inputs import parse_settings
from seqfuzz.fuzz.installation.model_files import find_source
from seqfuzz.fuzz.report.terminal import console

_HINTS = {
    "state": ("INPUT=OUTPUT", "The output that feeds a state, or none."),
    "axis": ("AXIS=LOW..HIGH", "The size, or the sizes, of a dynamic axis."),
    "range": ("INPUT=LOW..HIGH", "An input's values [-1..1]."),
    "constant": ("INPUT=VALUE", "An input that never changes, such as a sample rate."),
    "role": ("INPUT=ROLE", f"One of {', '.join(GIVEN_ROLES)}."),
    "shape": ("INPUT=DIM,...", "Sizes and axes' names, such as batch,time,8."),
    "match": ("NAME=SOURCES_NAME", "Which input or output of the source this one is, or none."),
}


@click.command(epilog=json_keys.CHECK)
@click.argument("model")
@click.option("--against", metavar="SOURCE", help="The model that it was made from.")
@options.together(
    *(
        click.option(f"--{flag}", metavar=form, multiple=True, help=meaning)
        for flag, (form, meaning) in _HINTS.items()
    )
)
@click.option("--config", type=options.PATH, metavar="FILE", help="Those seven, as TOML tables.")
@click.option("--inputs", type=options.PATH, metavar="FILE.npz", help="Real data to start from.")
@click.option("--anonymise", is_flag=True, help="Replace a finding's names and weights (ONNX).")
@run_options.pickle_option
@run_options.setting_option
@run_options.campaign_options
@run_options.python_option
def check(**given: Any) -> ExitCode:
    """Does MODEL behave as its source, and the same on each runtime?

    MODEL and SOURCE are an .onnx, OpenVINO .xml, .tflite, .keras, .pt2 or TorchScript file, a
    Hugging Face model's folder, or package.module:factory. PATH::PART names a TFLite signature [the
    one with the most operators], a TorchScript submodule, or the encoder or decoder of a Hugging
    Face model. With --against, MODEL runs only on its own runtime, unless --routes names others.
    --duration starts once the model is loaded, and a finding in hand gets up to five
    minutes more. A call counts as a hang after four times --timeout.

    Refused are a tensor of over 16,777,216 numbers, an input of over 5 axes, --inputs of over
    33,554,432 numbers or 65,536 calls, and a --config of over 1 MiB or 16 levels.
    """
    request = CheckRequest(
        hints=read_hints(given, given["config"], given["inputs"]),
        source=find_source(given["model"]),
        against=None if given["against"] is None else find_source(given["against"]),
        pinned=parse_settings(given["pinned"]),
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
