"""Run corpus entries again, and say whether each still behaves as its status promises."""

import time
from collections.abc import Mapping
from enum import StrEnum, auto
from pathlib import Path

import attrs

from seqfuzz.fuzz.entry import Entry, Hardware, Status, this_hardware
from seqfuzz.fuzz.plan import inspect_interpreter, no_gpu
from seqfuzz.fuzz.signature import Symptom
from seqfuzz.oracles.availability import Gpu, find_gpus
from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.verdict import HarnessFault, Outcome, Verdict


class Result(StrEnum):
    EXPECTED_FAILURE = auto()
    PASSED = auto()
    POSSIBLY_FIXED = auto()
    SKIPPED = auto()
    FAILED = auto()
    HARNESS_FAULT = auto()


@attrs.frozen
class Replayed:
    path: Path
    entry: Entry
    result: Result
    reason: str
    seconds: float


def decide(
    entry: Entry, outcome: Outcome, versions: dict[str, str], hardware: Hardware
) -> tuple[Result, str]:
    """The table in docs/corpus.md."""
    happened = f"{outcome.verdict}: {outcome.message}".removesuffix(": ")
    same_way = entry.signature.shows_as(Symptom.of(outcome))
    if outcome.verdict in (Verdict.INCONCLUSIVE, Verdict.UNSUPPORTED):
        return Result.FAILED, f"it can no longer be judged ({happened})"
    if entry.status is Status.FIXED:
        if outcome.verdict is Verdict.AGREE:
            return Result.PASSED, "still fixed"
        if same_way and entry.affects(versions):
            return Result.EXPECTED_FAILURE, f"this version is recorded as affected ({happened})"
        return Result.FAILED, f"a fixed bug is back ({happened})"
    if same_way:
        return Result.EXPECTED_FAILURE, happened
    if outcome.verdict is not Verdict.AGREE:
        return Result.FAILED, f"it fails in another way ({happened})"
    if not entry.affects(versions) or hardware != entry.hardware:
        return Result.POSSIBLY_FIXED, "it agrees on these versions and this hardware"
    if entry.flaky:
        return Result.PASSED, "it is flaky, and agreed this time"
    return Result.FAILED, "it agrees on the very versions and hardware on which it was recorded"


def in_replay_order(entries: Mapping[Path, Entry]) -> list[tuple[Path, Entry]]:
    """Route by route, so that each runtime is imported once."""
    positions = {name: position for position, name in enumerate(ROUTES)}
    return sorted(entries.items(), key=lambda item: positions.get(item[1].route, len(ROUTES)))


class Replayer:
    """Without a device, an entry runs on the CPU unless it fails only on a GPU."""

    def __init__(self, runner: Runner, device: Device | None = None, require: bool = False) -> None:
        self._runner, self._device, self._require = runner, device, require
        self._installation = inspect_interpreter(runner.settings, ROUTES.values())
        self._gpus: dict[str, Gpu] = {}
        if device is Device.GPU:
            self._gpus = find_gpus(list(ROUTES.values()), self._installation, runner)
            if not any(gpu.name for gpu in self._gpus.values()):
                raise no_gpu({name: gpu.why_not for name, gpu in self._gpus.items()})

    def replay(self, path: Path, entry: Entry) -> Replayed:
        started = time.monotonic()
        try:
            result, reason = self._replay(entry)
        except HarnessFault as fault:
            result, reason = Result.HARNESS_FAULT, str(fault)
        if result is Result.SKIPPED and self._require:
            result, reason = Result.FAILED, f"required, but {reason}"
        return Replayed(path, entry, result, reason, time.monotonic() - started)

    def _replay(self, entry: Entry) -> tuple[Result, str]:
        if entry.route not in ROUTES:
            return Result.SKIPPED, f"this seqfuzz has no route {entry.route}"
        route = ROUTES[entry.route]
        device = self._device or (Device.GPU if entry.gpu_only else Device.CPU)
        if missing := self._installation.missing(route):
            return Result.SKIPPED, missing
        if entry.gpu_only and device is Device.CPU:
            return Result.SKIPPED, "it fails only on a GPU"
        gpu = self._gpu(route) if device is Device.GPU else Gpu(None)
        if gpu.why_not:
            return Result.SKIPPED, f"{route.name} has no GPU: {gpu.why_not}"
        target = Target(route, device)
        outcome = self._runner.check_fresh(entry.case, target, entry.history)
        if outcome.verdict is Verdict.UNSUPPORTED and device is not entry.device:
            return Result.SKIPPED, outcome.message
        versions = self._runner.worker(target).versions()
        return decide(entry, outcome, versions, this_hardware(gpu.name))

    def _gpu(self, route: Route) -> Gpu:
        if route.name not in self._gpus:
            self._gpus |= find_gpus([route], self._installation, self._runner)
        return self._gpus[route.name]
