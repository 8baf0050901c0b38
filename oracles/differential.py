"""The differential oracle: run a case on a route, and judge it against the reference."""

import collections
import functools
import re
import time
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.metamorphic.passes import compare_passes
from seqfuzz.oracles.process.crew import Crew
from seqfuzz.oracles.process.emulation import DOUBT
from seqfuzz.oracles.process.meter import Work
from seqfuzz.oracles.process.pool import POISON, Execution, WorkerSettings
from seqfuzz.oracles.process.shortage import (
    LEAST_FREE_GPU,
    free_gpu_memory,
    lacks_gpu_memory,
    require_temporary_space,
)
from seqfuzz.oracles.program import Program, write_program
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.reference.precision import Arithmetic, as_computed
from seqfuzz.oracles.stages.builder import Builder, mapping
from seqfuzz.oracles.stages.contract import as_converted
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device, Stage
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import NEXT_LINE, Outcome, Verdict, Wrong
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F

HISTORY_LENGTH = 128
GPU_PAUSES = (0, 0.5, 2)
LONGEST_CAUSE = 400

ENDINGS = {
    "error": (Verdict.ERROR, None),
    "unsupported": (Verdict.UNSUPPORTED, None),
    "crash": (Verdict.CRASH, None),
    "memory": (Verdict.CRASH, Wrong.MEMORY),
    "timeout": (Verdict.TIMEOUT, None),
}


def judge(program: Program, builder: Builder, target: Target, execution: Execution) -> Observation:
    route = target.route
    opening, results = (
        execution.results[: len(route.stages)],
        execution.results[len(route.stages) :],
    )
    remarks = (item for seen in opening for item in seen.items())
    details = tuple(f"{name}: {', '.join(map(str, values))}" for name, values in remarks)
    results = results[: len(program.steps)]
    case = as_converted(builder.case, route.runtime, results)
    case = as_computed(case, Arithmetic.of(details, target.sums_in_half))
    outcome = _judge(case, program, builder, route, execution)
    outcome = attrs.evolve(outcome, details=details) if details else outcome
    return Observation(case, outcome, results, builder.present_all)


def _judge(
    case: Case, program: Program, builder: Builder, route: Route, execution: Execution
) -> Outcome:
    stages, finished, steps = route.stages, len(execution.results), len(program.steps)
    results, second = (
        execution.results[len(stages) :][:steps],
        execution.results[len(stages) + steps + 1 :],
    )
    stage = stages[min(finished, len(stages) - 1)]
    ending = None
    if execution.failed in ENDINGS:
        # Each pass opens its session in the segment before its first step.
        step = (finished - len(stages) + 1) % (steps + 1) - 1 if finished >= len(stages) else -1
        during = stage.name if route.converters and finished < len(stages) - 1 else ""
        ending = Outcome(
            *ENDINGS[execution.failed],
            None if step < 0 else step,
            execution.message,
            during=during,
        )
        if ending.verdict in (Verdict.CRASH, Verdict.TIMEOUT):
            return ending
    # A wrong result comes before an error, which it may have caused.
    outcome = compare(case, results, builder.present_all, program.undefined)
    if program.relation and outcome.verdict is not Verdict.MISMATCH:
        outcome = compare_passes(program.relation, case, results, second) or outcome
    if execution.failed is None or outcome.verdict is Verdict.MISMATCH:
        return outcome
    if ending is None or (finished == 0 and not builder.is_tested):
        raise HarnessFault(f"a program of ours failed: {execution.message}")
    if ending.verdict is Verdict.ERROR and F.EMPTY in features_of(case):
        return outcome  # A runtime may refuse a zero-sized axis, if it does so cleanly.
    # The runtime's words are the same for every kernel that does not compile.
    complaint = (
        execution.complaint and f"{ending.message.partition(': ')[0]}: {execution.complaint}"
    )
    return attrs.evolve(ending, message=complaint or root_cause(ending.message, stage))


def _may_be_a_kernels(outcome: Outcome) -> bool:
    of_values = outcome.wrong in (Wrong.VALUES, Wrong.INCONSISTENT)
    return of_values or outcome.verdict in (Verdict.CRASH, Verdict.TIMEOUT)


def root_cause(message: str, stage: Stage) -> str:
    kind, _, text = message.partition(": ")
    cause = re.search(stage.cause, text)
    if not cause:
        return kind
    # A number counts once, or other sizes would move the cut and seem to be another error.
    lines = (re.findall(r"\d+|\D", line)[:LONGEST_CAUSE] for line in cause.groups() if line)
    return f"{kind}: " + NEXT_LINE.join(map("".join, lines))


def _gpu_has_room() -> bool:
    return (free_gpu_memory() or 0) >= LEAST_FREE_GPU


@attrs.frozen(eq=False)
class _Compiled:
    """The last program that a worker ran, whose model may serve again."""

    program: Program
    remarks: list[Tensors]  # Of each stage, which a further script skips.


# A lane asks whether a case could follow, and then runs it.
_written = functools.lru_cache(maxsize=1)(write_program)


class Runner(Crew):
    def __init__(
        self, settings: WorkerSettings, out_of_time: Callable[[], bool] = lambda: False
    ) -> None:
        super().__init__(settings, out_of_time)
        self.latest: Observation | None = None  # Of the last case that ran.
        self._compiled: dict[Target, _Compiled] = {}
        self._history: dict[Target, collections.deque[Case]] = collections.defaultdict(
            lambda: collections.deque(maxlen=HISTORY_LENGTH + 1)
        )

    def holds_a_model(self, target: Target) -> bool:
        return target in self._compiled and not self.worker(target).is_fresh

    def holds_model_of(self, case: Case, target: Target) -> bool:
        if not self.holds_a_model(target) or target.route.refusal(features_of(case), target.device):
            return False
        with self.meter.on(Work.BUILD):
            program = _written(case, target.route, target.device)[0]
        return program.can_follow(self._compiled[target].program)

    def check(
        self, case: Case, target: Target, timeout: float | None = None, with_kernels: bool = False
    ) -> Outcome:
        return self.observe(case, target, timeout, with_kernels).outcome

    def observe(
        self, case: Case, target: Target, timeout: float | None = None, with_kernels: bool = False
    ) -> Observation:
        if reason := target.route.refusal(features_of(case), target.device):
            return Observation(case, Outcome(Verdict.UNSUPPORTED, message=reason))
        observation = self._observe(case, target, timeout, with_kernels)
        may_use_gpu = target.device is not Device.CPU or target.route.runtime.presence
        if not (may_use_gpu and lacks_gpu_memory(observation.outcome.message)):
            return observation
        # Lanes share the card. Only a case that fails alone on a roomy one is the runtime's fault.
        for pause in GPU_PAUSES:
            for worker in self._workers.values():
                worker.discard_process()
            time.sleep(pause)
            had_room = _gpu_has_room()
            observation = self._observe(case, target, timeout)
            if not lacks_gpu_memory(observation.outcome.message):
                return observation
            self.restart(target)
            if had_room and _gpu_has_room():
                return observation
        raise HarnessFault(
            "the GPU's memory is full. Use fewer --workers, or end what else uses it."
        )

    def _observe(
        self, case: Case, target: Target, timeout: float | None, with_kernels: bool = False
    ) -> Observation:
        worker, history = self.worker(target), self._history[target]
        if worker.is_fresh:
            history.clear()
        history.append(case)
        with self.meter.on(Work.BUILD):
            program, builder = _written(case, target.route, target.device)
        asking = target.route.runtime.kernels_used.get(target.device) if with_kernels else None
        execution = self._execute(program, target, timeout, bool(asking))
        kernels: list[str] = []
        if asking and not execution.failed and not worker.is_fresh:
            code = f'seen = {{"kernels": np.array({asking})}}'
            told = worker.call(code, lasting=bool(program.reopen), continues=True).results
            kernels = told[0]["kernels"].tolist() if told else []
        if target.device is not Device.CPU and F.MISUSE in features_of(case):
            worker.discard_process()  # A refused call is an error, though the program goes on.
        if execution.failed:
            require_temporary_space()
        with self.meter.on(Work.REFERENCE):
            self.latest = attrs.evolve(
                judge(program, builder, target, execution), kernels=frozenset(kernels)
            )
        if execution.doubtful and _may_be_a_kernels(self.latest.outcome):
            doubt = Outcome(Verdict.INCONCLUSIVE, message=DOUBT)
            self.latest = attrs.evolve(self.latest, outcome=doubt)
        return self.latest

    def _execute(
        self, program: Program, target: Target, timeout: float | None, stays: bool
    ) -> Execution:
        """`stays` keeps the program's variables for a question."""
        worker, earlier = self.worker(target), self._compiled.pop(target, None)
        continues = bool(earlier and not worker.is_fresh and program.can_follow(earlier.program))
        segments = (program.continued if continues else program).segments
        lasting, shared = bool(program.reopen), len(program.head)
        execution = worker.run(
            segments, program.arrays, timeout, lasting or stays, shared, continues
        )
        stages = len(target.route.stages)
        if earlier and continues and len(execution.results) >= stages:
            execution.results[:stages] = earlier.remarks
        if lasting and not execution.failed:
            self._compiled[target] = _Compiled(program, execution.results[:stages])
        return execution

    def ask(self, target: Target, code: str) -> Execution:
        """Run code that calls functions from the runtime's files."""
        self._compiled.pop(target, None)
        return self.worker(target).call(code)

    def check_fresh(self, case: Case, target: Target, history: Sequence[Case] = ()) -> Outcome:
        """Check the case in a new process, which has run nothing but `history`."""
        self.restart(target, history)
        return self.check(case, target)

    def restart(self, target: Target, history: Sequence[Case] = ()) -> None:
        if target in self._workers:
            self._workers[target].discard_process()
        for earlier in history:
            self.observe(earlier, target)

    def reads_uninitialised(self, case: Case, target: Target, outcome: Outcome) -> bool:
        """Whether the outcome is another one when new memory is filled with zeros."""
        worker = self.worker(target)
        worker.poison = 0xFF  # glibc fills new memory with the complement.
        try:
            return self.check_fresh(case, target).message != outcome.message
        finally:
            worker.poison = POISON

    def overwrites_an_argument(self, case: Case, target: Target) -> bool:
        """Whether one of the program's own arrays holds other values once it has run."""
        program, worker = _written(case, target.route, target.device)[0], self.worker(target)
        keeping = f"arguments = {mapping({name: name for name in program.arrays})}"
        segments = attrs.evolve(program, build=f"{keeping}\n{program.build}").segments
        self.restart(target)
        execution = worker.run([*segments, "seen = arguments"], program.arrays)
        self.restart(target)
        left = {} if execution.failed else execution.results[-1]
        return any(
            not np.array_equal(v, program.arrays[n], equal_nan=True) for n, v in left.items()
        )

    def history(self, target: Target) -> tuple[Case, ...]:
        """The last cases that ran before the latest one, in its process."""
        return tuple(self._history[target])[:-1]
