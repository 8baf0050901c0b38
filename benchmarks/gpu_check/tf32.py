"""Whether the float32 budget catches TF32, which keeps 10 bits of each factor of a product."""

import contextlib
import re
from collections.abc import Sequence
from enum import StrEnum

import attrs
import numpy as np

from benchmarks.gpu_check.cases import plain_case
from benchmarks.gpu_check.part import Part, result_of
from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.case import Case, map_values
from seqfuzz.strategies.text import one_line

# How the programs for CUDA switch TF32 off, each with what switches it on instead.
SWITCHES = {
    r'(fp32_precision = )"ieee"': r'\1"tf32"',
    r"(allow_tf32 = )False": r"\1True",
    r"(enable_tensor_float_32_execution\()False": r"\1True",
    r'(default_matmul_precision\()"highest"': r'\1"tensorfloat32"',
    r'("use_tf32"\W+)"0"': r'\1"1"',
}
_FACTORS = ("x", "input", "recurrent")


class Way(StrEnum):
    SWITCHED = "really switched on"
    ROUNDED = "simulated by rounding the inputs and weights to 10 bits"
    ROUNDED_INSTEAD = f"{ROUNDED}, as switching it on changed nothing"


@attrs.frozen
class Trial:
    caught: bool | None  # None if it could not be tried.
    way: Way | None
    message: str

    def words(self) -> str:
        if self.caught is None:
            return f"not tried: {one_line(self.message)}"
        return f"{'caught' if self.caught else 'MISSED'}, {self.way}"


def to_tf32(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fraction * 2**11) / 2**11, exponent))


def switched_on(code: str) -> str:
    for off, on in SWITCHES.items():
        code = re.sub(off, on, code)
    return code


def try_tf32(targets: Sequence[Target], runner: Runner) -> Part:
    """On one route of each runtime, the one with the fewest stages."""
    plainest = sorted(targets, key=lambda target: len(target.route.stages))
    chosen: dict[str, Target] = {}
    for target in plainest:
        chosen.setdefault(target.route.runtime.stage.name, target)
    trials = {t.route.name: Trial(None, None, "the time ran out") for t in chosen.values()}
    faulty = False
    with contextlib.suppress(OutOfTime):
        for target in chosen.values():
            try:
                trials[target.route.name] = _try(target, runner)
            except HarnessFault as fault:
                trials[target.route.name], faulty = Trial(None, None, str(fault)), True
    tried = [trial for trial in trials.values() if trial.caught is not None]
    caught = [trial for trial in tried if trial.caught]
    real = sum(trial.way is Way.SWITCHED for trial in caught)
    return Part(
        result_of(
            failed=faulty or caught != tried, ran=bool(tried), complete=len(tried) == len(trials)
        ),
        f"caught on {len(caught)} of {len(trials)} runtimes: really switched on for {real}, "
        f"simulated for {len(caught) - real}",
        tuple(f"{name}: {trial.words()}" for name, trial in trials.items()),
        {"routes": {name: attrs.asdict(trial) for name, trial in trials.items()}},
    )


def _try(target: Target, runner: Runner) -> Trial:
    case = plain_case(Cell.LSTM, DType.FLOAT32, target.route)
    full = runner.observe(case, target)
    if full.outcome.verdict is not Verdict.AGREE:
        return Trial(None, None, f"{full.outcome.verdict} without TF32: {full.outcome.message}")
    way, results = Way.ROUNDED, None
    if target.route.runtime.needs_cuda:
        way, results = Way.SWITCHED, _switched(case, target, runner)
        if _same(results, full):  # As on a card that is older than TF32.
            way, results = Way.ROUNDED_INSTEAD, None
    if results is None:
        rounded = map_values(case, lambda field, v: to_tf32(v) if field in _FACTORS else v)
        seen = runner.observe(rounded, target)
        if seen.outcome.verdict is not Verdict.AGREE:
            return Trial(None, way, f"{seen.outcome.verdict}: {seen.outcome.message}")
        results = seen.results
    outcome = compare(case, results, full.present)
    return Trial(outcome.wrong is Wrong.VALUES, way, outcome.message)


def _switched(case: Case, target: Target, runner: Runner) -> Sequence[Tensors]:
    program, _ = write_program(case, target.route, target.device)
    segments = [*map(switched_on, program.segments)]
    if segments == program.segments:
        raise HarnessFault("its program has no known switch for TF32")
    worker = runner.worker(target)
    worker.discard_process()  # A runtime may keep the kernels that it chose without TF32.
    try:
        execution = worker.run(segments, program.arrays)
    finally:
        worker.discard_process()
    if execution.failed:
        raise HarnessFault(f"with TF32 it failed: {execution.message}")
    return execution.results[len(target.route.stages) :]


def _same(results: Sequence[Tensors], seen: Observation) -> bool:
    steps = zip(results, seen.results, strict=True)
    return all(np.array_equal(ours[name], theirs[name]) for ours, theirs in steps for name in ours)
