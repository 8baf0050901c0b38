"""The command line: its commands, and how each way of ending becomes an exit code."""

import gc
import io
import os
import sys
from typing import NoReturn

import click

from seqfuzz import __version__
from seqfuzz.fuzz.commands import (
    checking,
    env,
    reading,
    releases,
    replaying,
    routes,
    running,
    triaging,
)
from seqfuzz.fuzz.errors import BadInput, ExitCode


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=[
        running.run,
        running.merge,
        checking.check,
        reading.list_entries,
        reading.show,
        triaging.triage,
        triaging.mark,
        triaging.reduce,
        triaging.diagnose,
        releases.bisect,
        reading.repro,
        reading.draft,
        reading.report,
        replaying.replay,
        releases.diff,
        routes.routes,
        env.env,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def commands() -> None:
    """A differential fuzzer for recurrent and stateful neural models.

    Exit codes: 0 nothing new; 1 a new finding or a failed replay; 2 bad input or no such device;
    3 a harness fault, or nothing was judged.
    """


def use_one_thread() -> None:
    """Campaigns fork, and use one process per core. This works only before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main(arguments: list[str] | None = None) -> NoReturn:
    use_one_thread()
    # Reading a corpus makes many objects that stay, and the default would search them all the time.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Titles may not fit its encoding.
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
    except Exception as error:
        _report_fault(error)
        # Python's own exit code would be 1, which here means a new finding.
        sys.exit(ExitCode.HARNESS_FAULT)
    sys.exit(ExitCode.BAD_INPUT)


def _report_fault(error: Exception) -> None:
    from seqfuzz.fuzz.text import one_line
    from seqfuzz.oracles.verdict import HarnessFault

    if isinstance(error, HarnessFault):
        click.echo(f"error: {one_line(str(error))}", err=True)
    else:
        sys.excepthook(type(error), error, error.__traceback__)
