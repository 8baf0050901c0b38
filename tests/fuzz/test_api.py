import re

import attrs
import numpy as np
import pytest

import seqfuzz
from seqfuzz import strategies as sq
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.features import F
from tests import models
from tests.support import ROOT, case_of, infer, layer, run_script, summing

PEEPHOLES = next(found for found in seqfuzz.load_corpus() if found.id == "320f5f6e")


def test_exactly_the_documented_names_are_public():
    page = (ROOT / "docs/python.md").read_text()
    rows = re.findall(r"^\| (`[^|]+)", page, re.MULTILINE)
    named = {name for row in rows for name in re.findall(r"(?:^|, )`([\w.]+)", row)}
    assert named == {*dir(seqfuzz), *(f"sq.{name}" for name in dir(sq))}
    assert all(getattr(seqfuzz, name) for name in seqfuzz.__all__)


def test_a_failure_is_a_readable_assertion_unless_its_bug_is_known():
    with pytest.raises(AssertionError) as raised:
        seqfuzz.assert_agrees(PEEPHOLES.case, "onnx/onnxruntime,onnx/openvino")
    assert f"AssertionError: {raised.value}" in (ROOT / "docs/python.md").read_text()
    verdicts = seqfuzz.assert_agrees(PEEPHOLES.case, ["onnx/openvino"], known="bundled")
    assert verdicts == {"onnx/openvino": PEEPHOLES.id}


def test_nothing_passes_without_being_judged():
    batch_first = case_of([layer(Cell.RNN)], infer(1), options=[F.BATCH_FIRST])
    for routes, words in [("onnx/onnxruntime", "layout"), ("absent", "no route"), ([], "at least")]:
        with pytest.raises(seqfuzz.SeqfuzzError, match=words):
            seqfuzz.assert_agrees(batch_first, routes)
    with pytest.raises(seqfuzz.SeqfuzzError, match="no case"):
        seqfuzz.cases("onnx/onnxruntime", with_features="projection")


def test_the_reference_and_the_data_of_a_case():
    case = case_of([summing()], infer(1, 2, 4))
    assert seqfuzz.reference(case)[0]["y"].ravel().tolist() == [1, 3, 7]
    data = seqfuzz.case_data(case)
    assert data["script"][0]["x"].ravel().tolist() == [1, 2, 4] and "rnn" in data["features"]


def test_a_plugin_can_be_added_after_other_routes_have_run(tmp_path):
    plugin = models.faulty_plugin(tmp_path, ("pass", "os.abort()"))
    plugin.write_text("import psutil\n" + plugin.read_text())
    code = f"""import seqfuzz
[case] = [found.case for found in seqfuzz.load_corpus() if found.id == "{PEEPHOLES.id}"]
seqfuzz.assert_agrees(case, "onnx/onnxruntime")
seqfuzz.assert_agrees(case, seqfuzz.add_plugin("faulty.py"))"""
    assert "AssertionError: onnx/faulty: crash" in run_script(tmp_path, code).stderr


def running_sum(model, x):
    return np.cumsum(x, axis=0)


def test_a_case_built_by_hand_may_have_lists_names_and_unrounded_numbers():
    weights = sq.Weights([[[0.1]]], [[[1]]], activations=[sq.Activation("linear")])
    model = sq.Model([2, 1, 1], [sq.Recurrent("rnn", weights)])
    case = sq.Case(model, [sq.Infer(np.ones((2, 1, 1), np.float32))], {"batch_first"})
    assert seqfuzz.reference(case)[0]["y"][0].item() == np.float32(0.1)
    with pytest.raises(seqfuzz.SeqfuzzError, match=r"script\[0\].x has shape"):
        seqfuzz.reference(sq.Case(model, [sq.Infer(np.ones(3))]))


def test_own_results_are_judged_with_the_budget():
    case = case_of([summing()], infer(1, 2, 4))
    [right], [allowed] = seqfuzz.reference(case), seqfuzz.budget(case)
    assert 0 < allowed["y"].max() < 1e-4
    assert seqfuzz.assert_results(case, [right["y"] + allowed["y"] / 2]) == "agree"
    for wrong in ({"h0_out": right["h0_out"] + 1e-3}, right["y"] * np.nan, right["y"][1:]):
        with pytest.raises(AssertionError, match="mismatch"):
            seqfuzz.assert_results(case, [wrong])


@pytest.mark.parametrize(
    ("results", "words"),
    [([], "1 step"), ([{}], "no result to"), ([None], "needs an array"), ([{"h0": 1}], "h0_out")],
)
def test_results_that_cannot_be_judged_do_not_pass(results, words):
    with pytest.raises(seqfuzz.SeqfuzzError, match=words):
        seqfuzz.assert_results(case_of([summing()], infer(1)), results)


def test_a_function_gets_the_layout_that_the_case_asks_for():
    assert seqfuzz.assert_agrees(case_of([summing()], infer(1, 2)), running_sum) == {
        "running_sum": "agree"
    }
    batch_first = case_of([summing()], infer(1, 2), options=[F.BATCH_FIRST])
    with pytest.raises(AssertionError, match=r"running_sum: mismatch\n.*y\[0, 1, 0\]"):
        seqfuzz.assert_agrees(batch_first, running_sum)


def test_a_class_keeps_the_state():
    class Sum:
        def __init__(self, model):
            self.h = 0

        def infer(self, x):
            self.h = self.h + x
            return self.h

        def set(self, name, value):
            self.h = value

        def query(self):
            return {"h0": self.h}

        def reset_all(self):
            pass

    steps = [infer(1), sq.Set("h0", np.full((1, 1, 1), 5.0)), infer(2), sq.Query()]
    case = case_of([summing()], *steps, options=[F.STATEFUL])
    assert seqfuzz.assert_agrees(case, Sum) == {"Sum": "agree"}
    with pytest.raises(AssertionError, match="at step 5"):
        seqfuzz.assert_agrees(attrs.evolve(case, script=(*steps, sq.ResetAll(), infer(1))), Sum)
    with pytest.raises(seqfuzz.SeqfuzzError, match="needs a method reset"):
        seqfuzz.assert_agrees(attrs.evolve(case, script=(*steps, sq.Reset("h0"))), Sum)
    with pytest.raises(seqfuzz.SeqfuzzError, match="needs a class"):
        seqfuzz.assert_agrees(case, running_sum)


@pytest.mark.parametrize(
    "call",
    [
        lambda: seqfuzz.cases(3),
        lambda: seqfuzz.cases(device=None),
        lambda: seqfuzz.cases(with_features=[1]),
        lambda: seqfuzz.assert_agrees("case", "torch"),
        lambda: seqfuzz.assert_agrees(PEEPHOLES.case, None),
        lambda: seqfuzz.reference(None),
        lambda: seqfuzz.case_from_data({"model": 1}),
        lambda: seqfuzz.load_corpus(5),
        lambda: seqfuzz.add_plugin(None),
    ],
)
def test_a_wrong_argument_is_a_seqfuzz_error(call):
    with pytest.raises(seqfuzz.SeqfuzzError):
        call()


def test_a_route_works_under_hypothesis_defaults_even_if_first_used_inside_the_test(tmp_path):
    code = """import seqfuzz
from hypothesis import given, settings, strategies as st
from seqfuzz import strategies as sq

@settings(max_examples=5, deadline=60_000, database=None)
@given(sq.cases(), st.data())
def test(case, data):
    data.draw(seqfuzz.cases("torch"))
    print("began")
    print(seqfuzz.assert_agrees(case, "onnx/onnxruntime"))
test()"""
    done = run_script(tmp_path, code)
    assert done.stdout.startswith("began\nbegan\n{'onnx/onnxruntime': "), done.stderr
