"""The power benchmark's faults inside known triggers, and how it tells them from the known bugs."""

import attrs
import numpy as np
import pytest

from benchmarks.power.effect import is_planted_failure
from benchmarks.power.subjects import SUBJECTS
from seqfuzz.fuzz.store.corpus import BUNDLED, Index
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from tests.support import wrong_entry

MOST_CASES = 150


@pytest.mark.long
def test_a_failure_is_the_planted_one_only_if_the_clean_runtime_does_something_else():
    entry = wrong_entry()
    wrong = Observation(entry.case, entry.failure, [{"y": np.array([1, np.nan])}])
    agrees = attrs.evolve(wrong, outcome=Outcome(Verdict.AGREE))
    assert not is_planted_failure(wrong, wrong) and not is_planted_failure(agrees, wrong)
    assert is_planted_failure(wrong, agrees)
    assert is_planted_failure(wrong, attrs.evolve(wrong, results=[{"y": np.array([2, np.nan])}]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "subject",
    [pytest.param(s, id=s.planted, marks=pytest.mark.route(s.route)) for s in SUBJECTS if s.inside],
)
@pytest.mark.long
def test_a_drawn_case_with_the_entrys_trigger_shows_the_fault(runner, target, subject):
    [entry] = Index(BUNDLED).copies(subject.inside).values()
    assert (entry.status, entry.route, entry.gpu_only) == (Status.OPEN, subject.route, False)
    where = target(subject.route)
    required = entry.features | where.route.switches & {F.UNROLL}  # TFLite Micro hangs in a loop.
    source = CaseSource(where.route.scope(where.device, required, frozenset({F.WIDE, F.STACKED})))
    with subject.settings() as settings, Runner(settings) as patched:
        assert any(
            is_planted_failure(patched.observe(case, where), runner.observe(case, where))
            for case in filter(None, map(source.draw, map(str, range(MOST_CASES))))
        )
