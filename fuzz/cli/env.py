"""`seqfuzz env`."""

import json
import os
import subprocess
import tempfile

import click

from seqfuzz.fuzz.cli import json_keys
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation import environments
from seqfuzz.fuzz.installation.selection import parse_interpreter, require_emulator
from seqfuzz.oracles.process import emulation
from seqfuzz.strategies.text import one_line


@click.group()
def env() -> None:
    """Manage named environments, which --python takes by name."""


@env.command()
@click.argument("name")
@click.argument("packages", nargs=-1, metavar="[PACKAGE]...")
@click.option("--python", metavar="PATH", help="Start from this Python alone, with no packages.")
def create(name: str, packages: tuple[str, ...], python: str | None) -> None:
    """Install the packages over those of seqfuzz's own environment.

    Three names need no packages. `emulated` is the software GPUs for --emulate. `legacy` is the
    Python 3.8 for Caffe2 and pytorch-to-returnn. `tensorflow-cuda` is TensorFlow's own CUDA.

    Environments live in `~/.local/share/seqfuzz/environments`, or in `$SEQFUZZ_ENVIRONMENTS`. One
    gets its name only when it is complete, and creating it again changes nothing. `legacy` takes
    3 GB, finds its Python on the path or from pyenv or uv, and needs g++ for a kernel that it keeps
    in `~/.cache/returnn-kernels`.
    """
    made = environments.create(name, packages, python and os.path.expanduser(python))
    use = f"Next: seqfuzz run --python {name}"
    if made.is_emulator:
        use = "Campaigns use it with --device GPU --emulate."
    elif name in (environments.LEGACY, environments.TENSORFLOW_CUDA):
        use = "Campaigns and replay use it by themselves."
    click.echo(f"{name} is ready in {made.folder}\n{use}")


@env.command(name="emulate", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def emulate(command: tuple[str, ...]) -> int:
    """Run a command, such as `python repro.py`, with the emulated GPUs as its only ones."""

    variables = emulation.variables(require_emulator(parse_interpreter(None)))
    with tempfile.TemporaryDirectory(prefix="seqfuzz-") as scratch:
        environment = os.environ | emulation.in_scratch(variables, scratch)
        try:
            code = subprocess.call(command, env=environment)
        except OSError as error:
            raise BadInput(f"{command[0]} cannot be run: {error.strerror}") from None
    return code if code >= 0 else 128 - code


@env.command(name="list", epilog=json_keys.ENVIRONMENTS)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def list_environments(as_json: bool) -> None:
    """List the environments, with the packages that each was asked for."""
    found = [made for made in map(environments.load, environments.names()) if made]
    if as_json:
        described = {
            e.name: {"python": None if e.is_emulator else str(e.python), "packages": e.packages}
            for e in found
        }
        click.echo(json.dumps({"format": environments.FORMAT, "environments": described}))
        return
    width = max((len(made.name) for made in found), default=0)
    for made in found:
        click.echo(f"{made.name:{width}}  {one_line(' '.join(made.packages))}")
    if not found:
        click.echo(f"There are no environments in {environments.root()}.", err=True)


@env.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete an environment."""
    environments.remove(name)
    click.echo(f"Removed {name}.")
