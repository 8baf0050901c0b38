"""`seqfuzz check` exits 0 only if it compared what was asked for, and saw nothing unexplained."""

import json
from pathlib import Path

import pytest

from tests import models
from tests.checking import check, replayed, reproduced, with_fault

EXP = "g (float[n] x) => (float[n] y) {y = Exp(x)}"
SINE = "big = Constant<value_float = 1e7>() far = Mul(x, big) wild = Sin(far) calm = Tanh(x)"
APART = f"g (float[8] x) => (float[8] wild, float[8] calm) {{{SINE}}}"
JOINED = f"g (float[8] x) => (float[16] y) {{{SINE} y = Concat<axis = 0>(wild, calm)}}"
# The state is chaotic, and most of y is 0 in most runs.
CARRIED = """g (float[64] x, float[64] h0) => (float[64] y, float[64] hn, float[64] calm)
    <float big = {1e7}, float most = {0.99}> {
    sum = Add(x, h0) far = Mul(sum, big) hn = Sin(far) over = Sub(h0, most) y = Relu(over)
    calm = Tanh(x)}"""
ZEROS = ("pass", "results = {name: 0 * values for name, values in results.items()}")
NUDGED = "{name: values * (1 + 2e-7) for name, values in feeds.items()}"
ROUNDS = ("pass", f"results = dict(zip(names, self.loaded.run(names, {NUDGED})))")


def checked(folder, graph, fault, *flags):
    plugin = with_fault(folder, fault)
    return check(folder, models.from_text(folder / "m.onnx", graph), *plugin, *flags)


@pytest.mark.slow
@pytest.mark.long
def test_a_fault_that_needs_earlier_calls_is_a_finding_that_replays(tmp_path):
    late = ("pass", "results['y'] += self.calls > 60")
    code, summary, _ = checked(tmp_path, EXP, late, "--cases=20")
    [finding] = summary["findings"]
    assert (code, summary["cases"], summary["unconfirmed"]) == (1, 20, [])
    assert finding["stage"] == "faulty"
    plugin = with_fault(tmp_path, late)[:2]
    script, done = reproduced(tmp_path, finding, *plugin)
    assert (done.returncode, "range(60)" in script, "AssertionError" in done.stderr) == (
        1,
        True,
        True,
    )
    assert replayed(tmp_path, *plugin)[0] == "expected_failure"


@pytest.mark.slow
def test_a_fault_that_needs_a_certain_earlier_call_keeps_that_one(tmp_path):
    poisoned = "self.bad = getattr(self, 'bad', feeds['x'].size == 2)"
    fault = ("pass", f"{poisoned}; self.bad and feeds['x'].size == 4 and os.abort()")
    code, summary, _ = checked(tmp_path, EXP, fault, "--cases=20", "--axis=n=1..4")
    [finding] = summary["findings"]
    assert (code, finding["verdict"]) == (1, "crash")
    assert len(json.loads(Path(finding["path"]).read_text())["case"].get("history", [])) == 1
    assert reproduced(tmp_path, finding, *with_fault(tmp_path, fault)[:2])[1].returncode < 0


def test_a_single_abort_fails_the_check_and_leaves_its_evidence(tmp_path):
    mark = repr(str(tmp_path / "aborted"))
    once = f"self.calls == 9 and not os.path.exists({mark}) and (os.mkdir({mark}), os.abort())"
    code, summary, said = checked(tmp_path, EXP, ("pass", once), "--cases=12")
    [kept] = (json.loads(Path(path).read_text()) for path in summary["unconfirmed"])
    assert (code, summary["cases"], kept["failure"]["verdict"]) == (1, 12, "crash")
    assert kept["case"]["history"] and "could not be confirmed" in said


@pytest.mark.slow
@pytest.mark.long
def test_a_route_that_always_hangs_fails_even_when_that_is_known(tmp_path):
    hang = ("pass", "__import__('time').sleep(60)")
    code, summary, _ = checked(tmp_path, EXP, hang, "--cases=1", "--timeout=0.15")
    assert (code, summary["findings"][0]["verdict"]) == (1, "timeout")
    code, summary, said = checked(tmp_path, EXP, hang, "--cases=50", "--timeout=0.15")
    assert (code, "hung" in summary["not_tested"]["onnx/faulty"]) == (3, True)
    assert "Stopped early" in said and "Done in" not in said


@pytest.mark.parametrize("graph", [APART, pytest.param(JOINED, marks=pytest.mark.slow)], ids=len)
def test_a_sensitive_value_does_not_excuse_the_others(tmp_path, graph):
    code, summary, _ = checked(tmp_path, graph, ZEROS, "--cases=1")
    assert (code, [f["verdict"] for f in summary["findings"]]) == (1, ["mismatch"])


@pytest.mark.slow
@pytest.mark.long
def test_other_rounding_passes_though_a_state_carries_chaos_on(tmp_path):
    flags = ("--routes=onnx/openvino", "--range=x=0.5..1", "--cases=20")
    code, summary, said = checked(tmp_path, CARRIED, ROUNDS, *flags)
    assert (code, summary["routes"]["onnx/faulty"]["agree"] > 0) == (0, True)
    untested = " ".join(summary["not_tested"])
    assert "hn on onnx/faulty" in untested and "calm" not in untested and "Not tested" in said


@pytest.mark.slow
def test_a_named_route_on_which_nothing_was_decided_fails(tmp_path):
    graph = f"g (float[8] x) => (float[8] wild) {{{SINE}}}"
    flags = ("--routes=onnx/onnxruntime", "--range=x=0.5..1", "--with=repeated", "--cases=2")
    code, summary, _ = checked(tmp_path, graph, ZEROS, *flags)
    assert (code, "nothing was decided" in summary["not_tested"]["onnx/faulty"]) == (3, True)


def test_a_model_that_only_the_primary_route_loads_passes_only_on_request(tmp_path):
    graph = "g (float[3, 2, 2] x) => (float[3] y) {y = Det(x)}"  # OpenVINO has no determinant.
    model = models.from_text(tmp_path / "m.onnx", graph)
    code, summary, said = check(tmp_path, model, "--cases=2")
    assert (code, "cannot load the model" in summary["not_tested"]["onnx/openvino"]) == (3, True)
    assert "no second route ran" in said.splitlines()[-1]
    assert check(tmp_path, model, "--cases=2", "--routes=onnx/onnxruntime")[0] == 0
