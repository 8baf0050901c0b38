"""Where a fault of the GPU alone lies, and so whether a software device can show it for good."""

import itertools
import re
from collections.abc import Callable
from enum import StrEnum, auto

from seqfuzz.oracles.process.emulation import COMPLAINT
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer, Query
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.features import RELATIONS

_FROM_DEVICE = re.compile(rf"{COMPLAINT}|\b(?:CL|VK|CUDNN|CUBLAS)_[A-Z_]+|CUDA (?:error|failure)")


class LiesIn(StrEnum):
    COMPILING = auto()
    SHAPES = auto()
    STATE = auto()
    KERNEL = auto()

    def words(self, emulated: bool) -> str:
        if self is LiesIn.KERNEL:
            return "It may lie in a kernel" + ", so it needs hardware to confirm" * emulated + "."
        part = {LiesIn.COMPILING: "compiling the graph or preparing a call"}.get(
            self, f"the handling of {self}"
        )
        return f"It lies in {part}, so it holds on any GPU that takes the same path."


def by_symptom(outcome: Outcome) -> LiesIn:
    """A runtime raises from its host code, unless it passes on what the device said."""
    if outcome.verdict is Verdict.ERROR and not _FROM_DEVICE.search(outcome.message):
        return LiesIn.SHAPES if "shape" in outcome.message.lower() else LiesIn.COMPILING
    of_form = (Wrong.SHAPE, Wrong.DTYPE, Wrong.NAMES, Wrong.ACCEPTED)
    return LiesIn.SHAPES if outcome.wrong in of_form else LiesIn.KERNEL


def by_experiment(case: Case, outcome: Outcome, agrees: Callable[[Case], bool]) -> LiesIn:
    """Wrong values lie in the state if the same kernels get each inference right by itself."""
    if outcome.wrong not in (Wrong.VALUES, Wrong.INCONSISTENT):
        return by_symptom(outcome)
    plain = edits.with_options(case, case.options.difference(RELATIONS))
    for index, step in enumerate(case.script):
        if isinstance(step, Infer):
            reads = itertools.takewhile(lambda s: isinstance(s, Query), case.script[index + 1 :])
            if not agrees(edits.with_script(plain, (step, *reads))):
                return LiesIn.KERNEL
    return LiesIn.STATE
