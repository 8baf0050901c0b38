"""The one suite that every route passes, on its real runtime."""

import numpy as np
import pytest

from seqfuzz.fuzz.investigate import Investigator
from seqfuzz.fuzz.known import Failure
from seqfuzz.fuzz.store import load_corpus
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.cases import CaseSource
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.layers import Cell, Memory, Recurrent, Topology, Weights
from seqfuzz.strategies.script import Infer, Query, Reset, ResetAll, Set
from tests.support import ROOT, case_of, infer, layer

DEVICES = [Device.CPU, pytest.param(Device.GPU, marks=pytest.mark.gpu)]
KNOWN = {entry.id: entry.signature for entry in load_corpus([ROOT / "corpus"]).entries.values()}

# A case that is meant to show one feature is kept small, so that it runs quickly.
COSTLY = frozenset({F.LONG, F.WIDE, F.STACKED, F.TRACED, F.EMPTY})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ROUTES)
def test_each_supported_feature_agrees_or_hits_a_known_bug(runner, target, name, device):
    where = target(name, device)
    investigator = Investigator(runner, where, None, [], KNOWN, lambda: False)
    verdicts, unexplained = [], {}
    for feature in Feature:
        scopes = (where.route.scope(device, frozenset({feature}), off) for off in (COSTLY, ()))
        draws = (CaseSource(s).draw(feature, 40) for s in scopes if s.allows(frozenset()))
        if (case := next(filter(None, draws), None)) is None:
            continue
        outcome = runner.check(case, where)
        verdicts.append(outcome.verdict)
        if outcome.verdict.is_failure:
            explained = investigator.attribute(Failure(case, outcome))
            if not isinstance(explained, str):
                unexplained[feature] = explained.outcome.message
    assert unexplained == {}
    assert verdicts.count(Verdict.AGREE) >= 25


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ROUTES)
def test_state_is_carried_set_and_reset(runner, target, name, device):
    random = np.random.default_rng(0)

    def values(*shape):
        return DType.FLOAT32.round(random.uniform(-1, 1, shape))

    def lstm(width):
        sides = (Weights(values(4, 3, width), values(4, 3, 3), values(2, 4, 3)) for _ in range(2))
        return Recurrent(Cell.LSTM, *sides)

    changes = [Query(), Set("c1", values(2, 2, 3)), Reset("h0"), ResetAll()]
    script = [step for change in changes for step in (Infer(values(4, 2, 5)), change, Query())]
    case = case_of([lstm(5), lstm(6)], *script, Infer(values(4, 2, 5)), options=[F.STATEFUL])
    outcome = runner.check(case, target(name, device))
    assert outcome.verdict is Verdict.AGREE, outcome.message


def test_a_declared_limit_is_unsupported_with_its_reason(runner, target):
    case = case_of([layer(Cell.RNN)], infer(1), options=[F.BATCH_FIRST])
    outcome = runner.check(case, target("onnx/onnxruntime"))
    assert (outcome.verdict, "layout" in outcome.message) == (Verdict.UNSUPPORTED, True)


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
