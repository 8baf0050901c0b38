"""What makes an entry valid. All that reads one, and its reproducer, relies on these rules."""

import datetime
import re

import numpy as np

from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.validate import validate
from seqfuzz.strategies.errors import InvalidCase
from seqfuzz.strategies.user_model.validation import validate_user_case

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_LINK = re.compile(r"https?://[^\s<>\"]+", re.IGNORECASE)


def validate_cases(entry: Entry) -> None:
    """Nothing may build or run a case that has not passed this."""
    for field, case in (("case", entry.case), *(("history", case) for case in entry.history)):
        try:
            validate(case) if isinstance(case, Case) else validate_user_case(case)
        except (InvalidCase, ValueError) as error:
            raise ValueError(f"{field}: invalid case: {error}") from None


def validate_entry(entry: Entry) -> None:
    """All but the cases. A ValueError names the field."""
    _validate_triage(entry)
    of_user = not isinstance(entry.case, Case)
    _validate_failure(entry.failure, len(entry.case.script), of_user)
    if of_user and (entry.origin is None or entry.history):
        raise ValueError("a user's model's entry needs an origin, and can have no history")
    if not entry.also <= {Verdict.ERROR, Verdict.CRASH, Verdict.TIMEOUT}:
        raise ValueError("also may list only error, crash and timeout")
    if entry.trace is not None:
        rows = entry.trace.ndim == 2 and entry.trace.shape[1] == 4
        if not rows or not np.isfinite(entry.trace[:, :2]).all():
            raise ValueError("trace: each row is a step, a time step, an error and a budget")
    if entry.found:
        try:
            datetime.datetime.fromisoformat(entry.found)
        except ValueError:
            raise ValueError('found: write a time such as "2026-01-31T12:00:00Z"') from None


def _validate_triage(entry: Entry) -> None:
    if not _ID.fullmatch(entry.id):
        raise ValueError("id: use up to 64 letters, digits, '-' and '_'")
    if entry.status is Status.IGNORED and not entry.reason.strip():
        raise ValueError('reason: an ignored entry needs one. Add "reason": "why".')
    if entry.status is Status.DUPLICATE and entry.duplicate_of in ("", entry.id):
        raise ValueError('duplicate_of: a duplicate names another entry. Add "duplicate_of": "ID".')
    if entry.upstream and not (_LINK.fullmatch(entry.upstream) and entry.upstream.isprintable()):
        raise ValueError("upstream: write a link that starts with https://, without spaces")


def _validate_failure(failure: Outcome, steps: int, of_user: bool) -> None:
    if not failure.verdict.is_failure:
        raise ValueError(f"failure.verdict is {failure.verdict}, which is not a failure")
    if failure.verdict is not Verdict.MISMATCH:
        if failure.wrong not in (None, Wrong.MEMORY):
            raise ValueError(f"failure.wrong is {failure.wrong}, which only a mismatch can be")
        return
    if failure.wrong in (None, Wrong.MEMORY) or failure.step not in range(steps):
        raise ValueError("a mismatch needs failure.wrong, and a failure.step within the script")
    if failure.wrong in (Wrong.NAMES, Wrong.ACCEPTED):
        return
    if failure.wrong is Wrong.INCONSISTENT and failure.expected is None:
        return
    if failure.expected is None:
        raise ValueError("failure.expected is missing")
    if of_user and failure.wrong is Wrong.DTYPE and not failure.expected_dtype:
        raise ValueError("failure.expected_dtype is missing")
    if failure.wrong not in (Wrong.VALUES, Wrong.INCONSISTENT):
        return
    if failure.budget is None or failure.budget.shape != failure.expected.shape:
        raise ValueError("failure.budget must have the shape of failure.expected")
    if failure.actual is not None and failure.actual.shape != failure.expected.shape:
        raise ValueError("failure.actual must have the shape of failure.expected")
    judged = ~np.isposinf(failure.budget) | (failure.wrong is Wrong.VALUES)
    # What a user's model is expected to give is another route's result, whatever that is.
    if not (of_user or np.isfinite([failure.expected[judged], failure.budget[judged]]).all()):
        raise ValueError("failure.expected and failure.budget must hold finite numbers")
