"""The differential oracle: run a case on a route, and judge it against the reference."""

import collections
import re
from collections.abc import Callable, Sequence
from typing import Self

import attrs

from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.pool import POISON, Execution, Worker, WorkerSettings
from seqfuzz.oracles.program import SETUP_SEGMENTS, write_program
from seqfuzz.oracles.routes import Route
from seqfuzz.oracles.stage import Builder, Device, Runtime
from seqfuzz.oracles.verdict import HarnessFault, Outcome, Verdict, Wrong
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.features import F
from seqfuzz.strategies.traits import features_of

HISTORY_LENGTH = 32

_ENDINGS = {
    "error": (Verdict.ERROR, None),
    "unsupported": (Verdict.UNSUPPORTED, None),
    "crash": (Verdict.CRASH, None),
    "memory": (Verdict.CRASH, Wrong.MEMORY),
    "timeout": (Verdict.TIMEOUT, None),
}


@attrs.frozen
class Target:
    """Where a case runs."""

    route: Route
    device: Device = Device.CPU


def judge(builder: Builder, runtime: Runtime, execution: Execution) -> Outcome:
    case = builder.case
    finished = len(execution.results)
    results = execution.results[SETUP_SEGMENTS:]
    ending = None
    if execution.failed in _ENDINGS:
        step = len(results) if finished >= SETUP_SEGMENTS else None
        ending = Outcome(*_ENDINGS[execution.failed], step, execution.message)
        if ending.verdict in (Verdict.CRASH, Verdict.TIMEOUT):
            return ending
    # A wrong result comes before an error, which it may have caused.
    outcome = compare(case, results, builder.present_all)
    if execution.failed is None or outcome.verdict is Verdict.MISMATCH:
        return outcome
    if ending is None or (finished == 0 and not builder.is_tested):
        raise HarnessFault(f"a program of ours failed: {execution.message}")
    if ending.verdict is Verdict.ERROR and F.EMPTY in features_of(case):
        return outcome  # A runtime may refuse a zero-sized axis, if it does so cleanly.
    kind, _, text = ending.message.partition(": ")
    cause = re.search(runtime.cause, text)
    return attrs.evolve(ending, message=f"{kind}: {cause[1][:400]}" if cause else kind)


class Runner:
    """Owns one worker for each target, started when it is first needed."""

    def __init__(
        self, settings: WorkerSettings, out_of_time: Callable[[], bool] = lambda: False
    ) -> None:
        self.settings = settings
        self.out_of_time = out_of_time
        self._workers: dict[Target, Worker] = {}
        self._history: dict[Target, collections.deque[Case]] = collections.defaultdict(
            lambda: collections.deque(maxlen=HISTORY_LENGTH + 1)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def worker(self, target: Target) -> Worker:
        if target in self._workers and self._workers[target].is_lost:
            self._workers.pop(target).close()
        if target not in self._workers:
            self._workers[target] = Worker(
                target.route, target.device, self.settings, self.out_of_time
            )
        return self._workers[target]

    def check(self, case: Case, target: Target, timeout: float | None = None) -> Outcome:
        if reason := target.route.refusal(features_of(case), target.device):
            return Outcome(Verdict.UNSUPPORTED, message=reason)
        worker, history = self.worker(target), self._history[target]
        if worker.is_fresh:
            history.clear()
        history.append(case)
        program, builder = write_program(case, target.route, target.device)
        execution = worker.run(program.segments, program.arrays, timeout)
        return judge(builder, target.route.runtime, execution)

    def check_fresh(self, case: Case, target: Target, history: Sequence[Case] = ()) -> Outcome:
        """Check the case in a new process, which has run nothing but `history`."""
        worker = self.worker(target)
        worker.discard_process()
        for earlier in history:
            self.check(earlier, target)
        return self.check(case, target)

    def reads_uninitialised(self, case: Case, target: Target, outcome: Outcome) -> bool:
        """Whether the outcome is another one when new memory is filled with zeros."""
        worker = self.worker(target)
        worker.poison = 0xFF  # glibc fills new memory with the complement.
        try:
            return self.check_fresh(case, target).message != outcome.message
        finally:
            worker.poison = POISON

    def history(self, target: Target) -> tuple[Case, ...]:
        """The last cases that ran before the latest one, in its process."""
        return tuple(self._history[target])[:-1]
