"""The one suite that every route passes, on its real runtime."""

import itertools

import numpy as np
import pytest

from seqfuzz.fuzz.investigate import Investigator
from seqfuzz.fuzz.known import Failure
from seqfuzz.fuzz.store import load_corpus
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies import edits
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.cases import CaseSource
from seqfuzz.strategies.features import MISTAKES, F, ordered
from seqfuzz.strategies.layers import Cell, Memory, Recurrent, Topology, Weights
from seqfuzz.strategies.script import Infer, Mistake, Misuse, Query, Reset, ResetAll, Set
from seqfuzz.strategies.switch_off import switch_off
from seqfuzz.strategies.traits import features_of
from tests.support import ROOT, case_of, infer, layer

KNOWN = {entry.id: entry.signature for entry in load_corpus([ROOT / "corpus"]).entries.values()}
PLACES = [
    pytest.param(name, device, marks=[pytest.mark.route(name), *[pytest.mark.gpu] * on_gpu])
    for name, route in ROUTES.items()
    for device, on_gpu in [(Device.CPU, False), (Device.GPU, True)][: 2 - route.cpu_only]
]
# How many cases a route gets at most, by how slow it says that it is.
CASES = {1: 40, 2: 3, 3: 2, 4: 6}


def unexplained(runner, where, case, outcome):
    if not outcome.verdict.is_failure:
        return None
    investigator = Investigator(runner, where, None, [], KNOWN, lambda: False)
    explained = investigator.attribute(Failure(case, outcome))
    return None if isinstance(explained, str) else explained.outcome.message


def covering(route, device):
    """Drawn cases, each with the most features that those before it lack."""
    source = CaseSource(route.scope(device, frozenset(), frozenset({F.LONG, F.WIDE})))
    left = {case: features_of(case) for case in map(source.draw, map(str, range(150)))}
    if route.patience > 1:  # Telling that a failure is a known bug's takes more conversions.
        triggers = [s.trigger for s in KNOWN.values() if s.stage in route.blamable and not s.via]
        left = {c: f for c, f in left.items() if not any(trigger <= f for trigger in triggers)}
    while any(left.values()):
        best = max(left, key=lambda case: len(left[case]))
        yield best
        left = {case: features - left[best] for case, features in left.items()}


@pytest.mark.parametrize(("name", "device"), PLACES)
def test_drawn_cases_agree_or_hit_a_known_bug(runner, target, name, device):
    where, verdicts = target(name, device), []
    for case in itertools.islice(covering(where.route, device), CASES.get(where.route.patience, 1)):
        outcome = runner.check(case, where)
        assert unexplained(runner, where, case, outcome) is None, ordered(features_of(case))
        verdicts.append(outcome.verdict)
    assert verdicts


def scripted(route, device):
    """One case with every kind of step and mistake, less what the route declares that it lacks."""
    random = np.random.default_rng(0)

    def values(*shape):
        return DType.FLOAT32.round(random.uniform(-1, 1, shape))

    def lstm(width):
        sides = (Weights(values(4, 3, width), values(4, 3, 3), values(2, 4, 3)) for _ in range(2))
        return Recurrent(Cell.LSTM, *sides)

    changes = [Set("c0", values(2, 2, 3)), Reset("h0"), ResetAll(), *map(Misuse, Mistake)]
    script = [step for change in changes for step in (Infer(values(2, 2, 5)), change, Query())]
    options = {F.STATEFUL} | route.needs & {F.DYNAMIC_INT8}
    case = case_of([lstm(5), lstm(6)], *script, Infer(values(2, 2, 5)), options=options)
    for limit in route.limits(device):
        if limit.features <= features_of(case):
            case = switch_off(case, ordered(limit.features)[-1])
    return case


@pytest.mark.parametrize(("name", "device"), PLACES)
def test_state_is_carried_set_and_reset_and_survives_misuse(runner, target, name, device):
    where = target(name, device)
    case = scripted(where.route, device)
    # A known bug is taken out of the case, so that all the rest still has to agree.
    while (outcome := runner.check(case, where)).verdict is not Verdict.AGREE:
        assert outcome.verdict.is_failure, outcome.message
        explained = Investigator(runner, where, None, [], KNOWN, lambda: False).attribute(
            Failure(case, outcome)
        )
        assert isinstance(explained, str), explained.outcome.message
        needed = KNOWN[explained].trigger & features_of(case)
        removable = [f for f in (*MISTAKES, F.STATEFUL, F.BIDIRECTIONAL) if f in needed]
        removable += features_of(case) & {F.MISUSE} if not KNOWN[explained].via else []
        if removable:
            case = switch_off(case, removable[0])
        else:
            assert F.UNROLL not in case.options, outcome.message
            case = edits.with_options(case, {F.UNROLL})


def test_a_declared_limit_is_unsupported_with_its_reason(runner, target):
    case = case_of([layer(Cell.RNN)], infer(1), options=[F.BATCH_FIRST])
    outcome = runner.check(case, target("onnx/onnxruntime"))
    assert (outcome.verdict, "layout" in outcome.message) == (Verdict.UNSUPPORTED, True)


def test_a_route_refuses_a_speciality_that_it_lacks_and_a_case_without_what_it_needs():
    plain = features_of(case_of([layer(Cell.LSTM)], infer(1)))
    refusal = ROUTES["onnx/onnxruntime"].refusal(plain | {F.DYNAMIC_INT8}, Device.CPU)
    assert refusal == "no stage offers dynamic_int8"
    quantising = ROUTES["onnx/quantize-dynamic/onnxruntime"]
    assert quantising.refusal(plain, Device.CPU) == "it is only for cases with dynamic_int8"
    assert quantising.refusal(plain | {F.DYNAMIC_INT8}, Device.CPU) is None


def test_a_mask_that_a_masking_layer_cannot_express_is_not_blamed_on_keras(runner, target):
    weights = Weights(np.ones((1, 1, 0)), np.ones((1, 1, 1)), np.ones((2, 1, 1)))
    step = Infer(np.ones((1, 1, 0)), lengths=np.ones(1))
    case = case_of([Recurrent(Cell.RNN, weights)], step, options=[F.MASKING_LAYER])
    assert runner.check(case, target("keras")).verdict is Verdict.UNSUPPORTED


@pytest.mark.parametrize("caller", ["InferRequest", "CompiledModel"])
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT32, DType.FLOAT16])
@pytest.mark.parametrize("shape", [(10,), (10, 10), (10, 10, 10), (2, 10, 10, 10)], ids=str)
@pytest.mark.parametrize("mode", ["set", "reset_state", "reset_request", "accumulate"])
def test_the_openvino_memory_grid(runner, target, caller, dtype, shape, mode):
    before = {
        "set": [Set("m0", np.full(shape, 5.0))],
        "reset_state": [Reset("m0")],
        "reset_request": [ResetAll()],
        "accumulate": [],
    }[mode]
    script = [*before, Infer(np.ones(shape)), Query()] * 9
    options = [F.STATEFUL, *([F.COMPILED_MODEL] if caller == "CompiledModel" else [])]
    case = case_of([Memory(Topology.ACCUMULATE)], *script, options=options, dtype=dtype)
    outcome = runner.check(case, target("openvino"))
    assert outcome.verdict is Verdict.AGREE, outcome.message
