"""What each part of the check comes to."""

from enum import StrEnum
from typing import Any

import attrs


class Result(StrEnum):
    PASSED = "passed"
    INCOMPLETE = "incomplete"  # Nothing failed, but some of it was not reached or not judged.
    FAILED = "failed"
    NOT_RUN = "not run"


@attrs.frozen
class Part:
    result: Result
    summary: str
    lines: tuple[str, ...] = ()  # For the screen, below the summary.
    data: dict[str, Any] = attrs.field(factory=dict)


def result_of(*, failed: bool, ran: bool, complete: bool) -> Result:
    if failed:
        return Result.FAILED
    if not ran:
        return Result.NOT_RUN
    return Result.PASSED if complete else Result.INCOMPLETE
