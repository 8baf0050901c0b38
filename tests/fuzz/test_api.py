import re

import pytest

import seqfuzz
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.features import F
from tests import models
from tests.support import ROOT, case_of, infer, layer, run_script, summing

PEEPHOLES = next(found for found in seqfuzz.load_corpus() if found.id == "320f5f6e")


def test_exactly_the_documented_names_are_public():
    page = (ROOT / "docs/python.md").read_text()
    assert set(re.findall(r"^\| `(\w+)", page, re.MULTILINE)) == set(seqfuzz.__all__)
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
