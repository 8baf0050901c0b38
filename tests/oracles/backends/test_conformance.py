"""The one suite that every route passes, on its real runtime."""

import numpy as np
import pytest

from seqfuzz.fuzz.conformance.suite import Suite
from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.data.script import Infer, Query, Reset, ResetAll, Set
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F, ordered
from tests.support import ROOT, case_of, infer, layer

KNOWN = {entry.id: entry.signature for entry in load_corpus([ROOT / "corpus"]).entries.values()}
FURTHER_CASES = 5
PLACES = [
    pytest.param(name, device, marks=[pytest.mark.route(name), *[pytest.mark.gpu] * on_gpu])
    for name, route in ROUTES.items()
    for device, on_gpu in [(Device.CPU, False), (Device.GPU, True)][
        route.gpu_only : 2 - route.cpu_only
    ]
]


@pytest.mark.parametrize(("name", "device"), PLACES)
@pytest.mark.long
def test_drawn_cases_agree_or_hit_a_known_bug(runner, target, name, device):
    suite = Suite(runner, target(name, device), KNOWN)
    results = list(suite.drawn())
    # A slow route gets a case or two, which its runtime may happen to refuse.
    scope = suite.target.route.scope(device, frozenset(), frozenset({F.LONG, F.WIDE, F.MIXED}))
    for key in range(FURTHER_CASES):
        if not any(checked.outcome.verdict.is_decided for checked in results):
            results.append(suite.check(CaseSource(scope).draw(f"further {key}")))
    for checked in results:
        assert not checked.is_unexplained, (checked.outcome, ordered(features_of(checked.case)))
    undecided = [c.outcome.message for c in results if not c.outcome.verdict.is_decided]
    assert len(undecided) < len(results), undecided
    assert len(undecided) <= max(FURTHER_CASES + 1, 0.75 * len(results)), undecided


@pytest.mark.parametrize(("name", "device"), PLACES)
def test_state_is_carried_set_and_reset_and_survives_misuse(runner, target, name, device):
    outcome = Suite(runner, target(name, device), KNOWN).scripted().outcome
    assert outcome.verdict is Verdict.AGREE, outcome.message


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


@pytest.mark.parametrize("batch", [0, 3])
def test_two_directions_without_units_are_joined_to_a_width_of_0(runner, target, batch):
    side = Weights(np.ones((1, 0, 1)), np.ones((1, 0, 0)))
    blocks = [Recurrent(Cell.RNN, side, side), Memory(Topology.DELAY)]
    case = case_of(blocks, Infer(np.ones((1, batch, 1))), Query(), options=[F.STATEFUL])
    seen = runner.observe(case, target("onnx/reference"))
    assert seen.outcome.verdict is Verdict.AGREE
    assert seen.results[1]["m1"].shape == (1, batch, 0)


def test_a_mask_that_a_masking_layer_cannot_express_is_not_blamed_on_keras(runner, target):
    weights = Weights(np.ones((1, 1, 0)), np.ones((1, 1, 1)), np.ones((2, 1, 1)))
    step = Infer(np.ones((1, 1, 0)), lengths=np.ones(1))
    case = case_of([Recurrent(Cell.RNN, weights)], step, options=[F.MASKING_LAYER])
    assert runner.check(case, target("keras")).verdict is Verdict.UNSUPPORTED


@pytest.mark.parametrize("caller", ["InferRequest", "CompiledModel"])
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT32, DType.FLOAT16])
@pytest.mark.parametrize("shape", [(10,), (10, 10), (10, 10, 10), (2, 10, 10, 10)], ids=str)
@pytest.mark.parametrize("mode", ["set", "reset_state", "reset_request", "accumulate"])
@pytest.mark.parametrize("device", [Device.CPU, pytest.param(Device.GPU, marks=pytest.mark.gpu)])
def test_the_openvino_memory_grid(runner, target, device, caller, dtype, shape, mode):
    before = {
        "set": [Set("m0", np.full(shape, 5.0))],
        "reset_state": [Reset("m0")],
        "reset_request": [ResetAll()],
        "accumulate": [],
    }[mode]
    script = [*before, Infer(np.ones(shape)), Query()] * 9
    options = [F.STATEFUL, *([F.COMPILED_MODEL] if caller == "CompiledModel" else [])]
    case = case_of([Memory(Topology.ACCUMULATE)], *script, options=options, dtype=dtype)
    outcome = runner.check(case, target("openvino", device))
    assert outcome.verdict is Verdict.AGREE, outcome.message
