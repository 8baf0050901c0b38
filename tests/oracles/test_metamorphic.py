"""Each metamorphic oracle passes a sound runtime, and catches a fault that the first pass hides."""

import numpy as np
import pytest

from seqfuzz.oracles.metamorphic.relations import ORACLES, without_relation
from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.features import RELATIONS, F
from tests.support import case_of, infer, layer, run_altered, summing

RUNNING = "results = self.run(feeds)"
RETURNING = "{name: results[name] for name"
BESIDE_ANOTHER = (RETURNING, '{name: results[name] + ("neighbour" in globals()) for name')
MIXING_ALL_INPUT = (RETURNING, '{name: results[name] + 0 * feeds["x"].sum() for name')
SETTING_WRONGLY = ("ov.Tensor(value)", "ov.Tensor(value * 2)")

# What to replace in OpenVINO's session.
FAULTS = {
    F.STREAMING: (RUNNING, f'feeds["x"].shape[1] > 1 or self.request.reset_state(); {RUNNING}'),
    F.FRESH_RESET: ("self.request.reset_state()", "pass"),
    F.SET_QUERIED: SETTING_WRONGLY,
    F.SNAPSHOT: SETTING_WRONGLY,
    F.INTERLEAVED: BESIDE_ANOTHER,
    F.THREADS: BESIDE_ANOTHER,
    F.ASYNCHRONOUS: ("    request.wait()", "    request.wait(); request.infer(feeds)"),
    F.INDEPENDENT_ROWS: MIXING_ALL_INPUT,
    F.NAN_PADDING: MIXING_ALL_INPUT,
    F.REPEATED: (
        RETURNING,
        '{name: results[name] + (globals().setdefault("first", self) is not self) for name',
    ),
    F.INPUTS_KEPT: (RUNNING, f'{RUNNING}; feeds["x"] += 1'),
    F.RESULTS_KEPT: (
        RUNNING,
        f'getattr(self, "last", np.ones(1)).fill(0); {RUNNING}; self.last = results["y"]',
    ),
}


def case_for(relation):
    padded = relation is F.NAN_PADDING
    x = np.arange(-6.0, 6).reshape(2, 3, 2, 1) / 8
    script = [Infer(values, np.array([3.0, 1]) if padded else None) for values in x]
    options = {F.STATEFUL, relation} | ({F.DYNAMIC_TIME} if relation is F.STREAMING else set())
    return case_of([layer(Cell.LSTM)], *script, options=options)


def test_every_relation_has_an_oracle():
    assert set(ORACLES) == set(RELATIONS)


@pytest.mark.parametrize("relation", RELATIONS)
def test_it_catches_what_the_reference_alone_does_not(runner, target, relation):
    where, case = target("openvino"), case_for(relation)
    assert runner.check(case, where).verdict is Verdict.AGREE
    outcome = run_altered(runner, where, case, Device.CPU, *FAULTS[relation])
    assert outcome.wrong is Wrong.INCONSISTENT, outcome.message
    assert ORACLES[relation].promise in outcome.message


@pytest.mark.parametrize("name", ["onnx/onnxruntime", "torch", "keras"])
def test_sound_runtimes_agree_with_themselves(runner, target, name):
    where = target(name)
    offered = [relation for relation in RELATIONS if relation in where.route.switches]
    for relation in offered:
        assert runner.check(case_for(relation), where).verdict is Verdict.AGREE, relation
    assert len(offered) >= 8


def test_an_error_in_the_second_pass_is_reported_at_its_step(runner, target):
    failing = 'seen = session.infer({"x": x_1_again})'
    case, raising = case_for(F.INDEPENDENT_ROWS), "raise RuntimeError('in the second pass')"
    outcome = run_altered(runner, target("openvino"), case, Device.CPU, failing, raising)
    assert (outcome.verdict, outcome.step) == (Verdict.ERROR, 1)


@pytest.mark.parametrize("relation", [F.STREAMING, F.FRESH_RESET, F.SET_QUERIED, F.SNAPSHOT])
def test_a_second_pass_as_an_ordinary_script_ends_as_the_first_does(relation):
    options = [F.STATEFUL, F.DYNAMIC_TIME, relation]
    plain = without_relation(case_of([summing()], infer(1, 2), infer(4, 8), options=options))
    results = Expectation(plain, frozenset()).exact
    assert relation not in plain.options and len(plain.script) > 2
    assert 15 in [step["h0_out"].item() for step in results if "h0_out" in step]
