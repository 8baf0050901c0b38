"""`routes`."""

from typing import Any

import attrs
import click

from seqfuzz.fuzz.cli import json_keys, options, run_options
from seqfuzz.fuzz.conformance.suite import Suite
from seqfuzz.fuzz.conformance.verify import verify
from seqfuzz.fuzz.errors import BadInput, CannotRun, ExitCode
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.installation.readiness import check_routes, readiness_lines
from seqfuzz.fuzz.installation.selection import parse_interpreter, parse_route
from seqfuzz.fuzz.store.corpus import BUNDLED, known_bugs
from seqfuzz.oracles.differential import Runner


@click.command(epilog=json_keys.ROUTES)
@click.option("--verify", metavar="NAME", help="Run the conformance suite on a route or a plugin.")
@click.option("--device", metavar="CPU|GPU", default="CPU", help="For --verify [CPU].")
@run_options.emulate_option
@options.corpus_option
@run_options.python_option
@run_options.limit_options
@run_options.plugin_option
@options.json_option
def routes(**given: Any) -> ExitCode:
    """Show which routes are ready, and on which devices."""

    if given["verify"] is not None:
        return _verify(given)
    report = check_routes(parse_interpreter(given["python"]), given["emulate"])
    if given["as_json"]:
        options.print_json({"routes": {name: attrs.asdict(r) for name, r in report.items()}})
    else:
        click.echo("\n".join(readiness_lines(report)))
    return ExitCode.NOTHING_NEW


def _verify(given: options.Given) -> ExitCode:

    def say(line: str) -> None:
        click.echo(line, err=given["as_json"])

    route = parse_route(given["verify"])
    known = known_bugs([BUNDLED, *filter(lambda folder: folder.exists(), [given["corpus"]])])
    settings = run_options.settings_of(given, given["python"])
    places = Places(settings, run_options.device_of(given), given["emulate"])
    with Runner(places.settings) as runner:
        try:
            target = places.for_route(route, runner).target
        except CannotRun as reason:
            raise BadInput(f"{route.name} cannot run: {reason}") from None
        result = verify(Suite(runner, target, known), say)
    say(result.summary)
    if given["as_json"]:
        options.print_json(result.as_json())
    return result.exit_code
