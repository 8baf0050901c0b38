"""Several scripts on one compiled model."""

import attrs
import pytest

from seqfuzz.fuzz.campaign.scheduling.events import Trial
from seqfuzz.fuzz.campaign.scheduling.reuse import MOST_SCRIPTS, Reuse
from seqfuzz.fuzz.campaign.trial import examine, follow_up
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, layer, run_script


def sharing(*script, options=()):
    return attrs.evolve(case_of([layer(Cell.LSTM)], *script, options=options), shares_model=True)


@pytest.mark.parametrize(
    ("first", "further", "least", "most"),
    [(0.04, 0.01, 0, 0), (2, 2, 0, 0), (0.2, 0.02, 2, 3), (5, 0.01, MOST_SCRIPTS, MOST_SCRIPTS)],
)
def test_a_model_gets_the_more_scripts_the_more_they_save(first, further, least, most):
    reuse = Reuse()
    assert reuse.more_scripts("") <= 3
    pair = [Trial("", Verdict.AGREE, seconds=first), Trial("", Verdict.AGREE, seconds=further)]
    pair[1].is_further = True
    reuse.count(pair * 500)
    assert all(least <= reuse.more_scripts(str(key)) <= most for key in range(20))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        pytest.param(name, options, marks=pytest.mark.route(name))
        for name, options in [
            ("onnx/openvino", [F.STATEFUL]),
            ("keras", [F.TF_FUNCTION]),
            ("torch/jit-trace", [F.STATEFUL]),
            ("returnn", [F.STATEFUL]),
        ]
    ],
)
def test_a_further_script_starts_afresh_on_the_model_at_hand(runner, target, name, options):
    where, (first, second) = target(name), (sharing(infer(x), options=options) for x in (1, 2))
    assert runner.check(first, where).verdict is Verdict.AGREE
    assert not runner.holds_model_of(attrs.evolve(second, shares_model=False), where)
    assert runner.holds_model_of(second, where)
    assert runner.check(second, where).verdict is Verdict.AGREE


def test_a_model_that_is_its_own_state_is_not_shared(runner, target):
    assert runner.check(sharing(infer(1), options=[F.STATEFUL]), target("keras")).verdict == "agree"
    assert not runner.holds_a_model(target("keras"))


@pytest.mark.parametrize("needs_used_model", [False, True])
def test_an_entry_shares_its_model_only_if_the_fault_needs_that(
    runner, tmp_path, monkeypatch, needs_used_model
):
    real = ROUTES["onnx/onnxruntime"]
    opening, fault = "session = Session(loaded)", "\nif x_0.any(): raise OSError('planted')"
    runtime = attrs.evolve(
        real.runtime,
        open=lambda *_: f"loaded = on_cpu(model, 1)\n{opening}{fault * (not needs_used_model)}",
        reopen=lambda *_: opening + fault,
    )
    monkeypatch.setitem(ROUTES, real.name, route := attrs.evolve(real, runtime=runtime))
    investigator = Investigator(runner, Target(route), None, [], {}, lambda: False)
    assert runner.check_fresh(sharing(infer(0)), Target(route)).verdict is Verdict.AGREE
    *_, failure = examine(sharing(infer(2)), investigator)
    entry = follow_up(failure, investigator)
    facts = (entry.case.shares_model, bool(entry.history), entry.signature.needs_used_model)
    assert facts == (needs_used_model,) * 3
    assert "OSError: planted" in run_script(tmp_path, reproducer(entry)).stderr
