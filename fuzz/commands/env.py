"""`seqfuzz env`."""

import json
import os

import click

from seqfuzz.fuzz.text import one_line


@click.group()
def env() -> None:
    """Manage named environments, which --python takes by name."""


@env.command()
@click.argument("name")
@click.argument("packages", nargs=-1, metavar="[PACKAGE]...")
@click.option("--python", metavar="PATH", help="Start from this Python alone, with no packages.")
def create(name: str, packages: tuple[str, ...], python: str | None) -> None:
    """Install the packages over those of seqfuzz's own environment.

    The name `legacy` needs no packages. It is the Python 3.8 for Caffe2 and pytorch-to-returnn.
    """
    from seqfuzz.fuzz import environments

    made = environments.create(name, packages, python and os.path.expanduser(python))
    use = "Campaigns and replay use it by themselves."
    use = use if name == environments.LEGACY else f"Next: seqfuzz run --python {name}"
    click.echo(f"{name} is ready in {made.folder}\n{use}")


@env.command(name="list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def list_environments(as_json: bool) -> None:
    """List the environments, with the packages that each was asked for."""
    from seqfuzz.fuzz import environments

    found = [made for made in map(environments.load, environments.names()) if made]
    if as_json:
        described = {e.name: {"python": str(e.python), "packages": e.packages} for e in found}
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
    from seqfuzz.fuzz import environments

    environments.remove(name)
    click.echo(f"Removed {name}.")
