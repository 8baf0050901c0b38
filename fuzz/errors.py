"""Exit codes, and the error for anything that the user can put right."""

from enum import IntEnum


class ExitCode(IntEnum):
    NOTHING_NEW = 0
    FOUND = 1  # A new finding, or a failed replay.
    BAD_INPUT = 2
    HARNESS_FAULT = 3  # Or nothing was judged.


class BadInput(Exception):
    """The message names the cause, and the way out where there is one."""


class CannotRun(Exception):
    """An entry cannot run here. The message says what is missing."""


class BrokenEntry(CannotRun):
    """It names a route or a model that is not there, which no installation would put right."""


class NotAsked(CannotRun):
    """It needs another device than the one that was asked for, so nothing is missing."""
