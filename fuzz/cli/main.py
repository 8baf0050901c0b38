"""The command line: its commands, and how each way of ending becomes an exit code."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from seqfuzz import __version__
from seqfuzz.fuzz.errors import BadInput, ExitCode
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.strategies.text import one_line

# Each command's module, and its line in --help. Only the one that is called gets imported.
COMMANDS = {
    "run": ("running", "Draw cases, and add each new bug to the corpus."),
    "merge": ("running", "Add up run folders, and store each of their new bugs once."),
    "check": ("checking", "Does MODEL behave the same on each runtime?"),
    "list": ("reading", "List the corpus, worst first."),
    "show": ("reading", "Explain FINDING: an id, the start of one, or a path."),
    "triage": ("triaging", "Walk through the new findings, with one key for each decision."),
    "mark": ("triaging", "Record a decision on FINDING."),
    "reduce": ("triaging", "Shrink FINDING further, and store it if it got smaller."),
    "diagnose": ("triaging", "Work out what the runtime did instead."),
    "bisect": ("releases", "Find the releases in which FINDING began and was fixed."),
    "repro": ("writing", "Print a standalone script for FINDING."),
    "draft": ("writing", "Print a Markdown bug report for FINDING. Nothing is sent."),
    "report": ("writing", "Write the corpus as one HTML file."),
    "replay": ("replaying", "Run corpus entries again."),
    "diff": ("releases", "Say what an upgrade breaks and fixes."),
    "routes": ("routes", "Show which routes are ready, and on which devices."),
    "env": ("env", "Manage named environments, which --python takes by name."),
}


class _LazyGroup(click.Group):
    """It holds stand-ins, which serve for --help and for spelling hints."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest


def load_command(name: str) -> click.Command:
    module = importlib.import_module(f"{__package__}.{COMMANDS[name][0]}")
    found = (value for value in vars(module).values() if isinstance(value, click.Command))
    return next(command for command in found if command.name == name)


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name, short_help=line) for name, (_, line) in COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def commands() -> None:
    """A differential fuzzer for recurrent and stateful neural models.

    The commands, flags, exit codes and JSON keys are public, and so are the Python API and what a
    plugin declares. Every module is private. `python -m seqfuzz` is the same as `seqfuzz`.

    \b
    Exit codes:
    - 0: all that you asked for was tested, and every failure is a known bug's
    - 1: a new finding, a fixed bug that is back, an unconfirmed failure, or a failed replay
    - 2: bad usage or input, no such device, or a full disk
    - 3: a fault of seqfuzz's own, or nothing was decided: at all, or on a route that you named,
      that took 10 cases, or that refused 25 of its own

    --json prints one object on stdout, with `"format": 1`, and everything else on stderr. Later
    versions may add keys. The verdicts are agree, mismatch, error, crash, timeout, inconclusive and
    unsupported.

    Only `bisect`, `env create` and `diff` with a pinned release reach the network, through pip or
    conda-forge, and `run` reaches the --scheduler that you name.
    """


def use_one_thread() -> None:
    """Campaigns fork, and use one process per core. This works only before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main(arguments: list[str] | None = None) -> NoReturn:
    use_one_thread()
    # Reading a corpus makes many objects that stay, and the default would search them all the time.
    gc.set_threshold(50_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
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
    except HarnessFault as error:
        click.echo(f"error: {one_line(str(error))}", err=True)
        sys.exit(ExitCode.HARNESS_FAULT)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        # Python's own exit code would be 1, which here means a new finding.
        sys.exit(ExitCode.HARNESS_FAULT)
    sys.exit(ExitCode.BAD_INPUT)
