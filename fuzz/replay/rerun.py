"""Run corpus entries again, and say whether each still behaves as its status promises."""

import time
from collections.abc import Iterator, Mapping
from enum import StrEnum, auto
from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BrokenEntry, CannotRun, NotAsked
from seqfuzz.fuzz.findings.confirm import FRESH_TRIES
from seqfuzz.fuzz.findings.diagnose import contradicts
from seqfuzz.fuzz.installation.parallel import map_by_route
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.store.entry import Entry, Hardware, Status, this_hardware
from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.user_model.case import UserCase


class Bug(StrEnum):
    """Whether an entry's bug shows, whatever its status."""

    PRESENT = auto()
    ABSENT = auto()
    DIFFERENT = auto()  # The case fails, but in another way.
    UNKNOWN = auto()


class Result(StrEnum):
    EXPECTED_FAILURE = auto()
    PASSED = auto()
    POSSIBLY_FIXED = auto()
    IGNORED = auto()
    SKIPPED = auto()
    FAILED = auto()
    HARNESS_FAULT = auto()


@attrs.frozen
class Replayed:
    path: Path
    entry: Entry
    bug: Bug
    result: Result
    reason: str
    seconds: float = 0.0
    gpu: str | None = None
    untested: str = ""  # Why nothing is known of the bug.

    @property
    def title(self) -> str:
        return self.entry.title + (f" ({self.gpu})" if self.gpu else "")


@attrs.frozen
class Rerun:
    outcome: Outcome
    versions: dict[str, str]
    gpu: str | None
    architecture: str = ""


def run_again(entry: Entry, places: Places, runner: Runner) -> Rerun:
    """In a fresh process."""
    if isinstance(entry.case, UserCase):
        from seqfuzz.fuzz.check.faults.again import set_up_again  # It imports onnx, which is slow.

        with set_up_again(entry, places, runner) as again:
            return Rerun(again.trial.outcome(again.case), again.trial.versions, again.gpu)
    place = places.of(entry, runner)
    outcome = runner.check_fresh(entry.case, place.target, entry.history)
    if outcome.verdict is Verdict.UNSUPPORTED and place.target.device is not entry.device:
        raise NotAsked(outcome.message)
    worker = runner.worker(place.target)
    return Rerun(outcome, worker.versions(), place.gpu, worker.zygote.architecture)


def bug_in(entry: Entry, outcome: Outcome) -> Bug:
    if not outcome.verdict.is_failure:
        return Bug.ABSENT if outcome.verdict is Verdict.AGREE else Bug.UNKNOWN
    signature = entry.signature
    if not signature.shows_as(Symptom.of(outcome)):
        return Bug.DIFFERENT
    if isinstance(entry.case, UserCase):
        return Bug.PRESENT
    other_values = contradicts(signature, entry.case, outcome, ROUTES[entry.route])
    return Bug.DIFFERENT if other_values else Bug.PRESENT


def happened(outcome: Outcome) -> str:
    return f"{outcome.verdict}: {outcome.message}".removesuffix(": ")


def decide(
    entry: Entry, outcome: Outcome, versions: dict[str, str], hardware: Hardware
) -> tuple[Result, str]:
    """The table in docs/campaigns.md."""
    bug, what = bug_in(entry, outcome), happened(outcome)
    if entry.status is Status.IGNORED:
        return Result.IGNORED, f"{entry.reason} ({what})"
    if bug is Bug.UNKNOWN:
        return Result.FAILED, f"it can no longer be judged ({what})"
    if entry.status is Status.FIXED:
        if bug is Bug.ABSENT:
            return Result.PASSED, "still fixed"
        if bug is Bug.PRESENT and entry.predates_fix(versions):
            return Result.EXPECTED_FAILURE, f"this release is older than the fix ({what})"
        return Result.FAILED, f"a fixed bug is back ({what})"
    if bug is Bug.PRESENT:
        return Result.EXPECTED_FAILURE, what
    if bug is Bug.DIFFERENT:
        if entry.is_by_chance and entry.recorded_on(versions):
            return Result.EXPECTED_FAILURE, f"chance decides how it ends ({what})"
        return Result.FAILED, f"it fails in another way ({what})"
    if not entry.recorded_on(versions) or hardware != entry.hardware:
        return Result.POSSIBLY_FIXED, "it agrees on these versions and this hardware"
    if entry.flaky:
        return Result.PASSED, "it is flaky, and agreed this time"
    return Result.FAILED, "it agrees on the very versions and hardware on which it was recorded"


@attrs.frozen
class Replayer:
    places: Places
    require: bool = False
    strict: bool = False

    def replay_all(self, entries: Mapping[Path, Entry], workers: int) -> Iterator[Replayed]:
        items = [(entry.route, (path, entry)) for path, entry in entries.items()]
        return map_by_route(
            items, lambda runner, item: self.replay(runner, *item), self.places.settings, workers
        )

    def replay(self, runner: Runner, path: Path, entry: Entry) -> Replayed:
        started, bug, gpu = time.monotonic(), Bug.UNKNOWN, None
        counts = entry.status is not Status.IGNORED
        required = self.require and counts
        try:
            rerun = self._telling_run(runner, entry)
            bug, gpu = bug_in(entry, rerun.outcome), rerun.gpu
            hardware = this_hardware(gpu, rerun.architecture)
            result, reason = decide(entry, rerun.outcome, rerun.versions, hardware)
        except BrokenEntry as broken:
            result, reason = Result.FAILED if counts else Result.SKIPPED, str(broken)
        except CannotRun as missing:
            result, reason = Result.SKIPPED, str(missing)
            required &= not isinstance(missing, NotAsked)
        except HarnessFault as fault:
            result, reason = Result.HARNESS_FAULT, str(fault)
        untested = reason if bug is Bug.UNKNOWN else ""
        if result is Result.SKIPPED and required:
            result, reason = Result.FAILED, f"required, but {reason}"
        if self.strict and entry.status is Status.NEW and result is not Result.HARNESS_FAULT:
            result, reason = Result.FAILED, f"it is untriaged: run `seqfuzz triage` ({reason})"
        return Replayed(path, entry, bug, result, reason, time.monotonic() - started, gpu, untested)

    def _telling_run(self, runner: Runner, entry: Entry) -> Rerun:
        """How an access out of bounds ends can depend on the addresses, which a fork inherits."""
        reruns = [run_again(entry, self.places, runner)]
        tries = 1 if entry.status in (Status.FIXED, Status.IGNORED) else FRESH_TRIES
        while bug_in(entry, reruns[-1].outcome) in (Bug.ABSENT, Bug.DIFFERENT):
            if len(reruns) == tries:
                return max(reruns, key=lambda rerun: rerun.outcome.verdict.is_failure)
            with Runner(runner.settings, runner.out_of_time) as anew:
                reruns.append(run_again(entry, self.places, anew))
        return reruns[-1]
