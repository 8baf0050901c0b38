import numpy as np
from hypothesis import given, settings

import seqfuzz

ROUTES = ["onnx/onnxruntime", "onnx/openvino"]


# The first example also starts the runtimes, which takes longer than Hypothesis's deadline.
@settings(max_examples=25, deadline=None)
@given(seqfuzz.cases(ROUTES, with_features=["gru", "float32"], without_features=["empty"]))
def test_grus_have_no_bug_that_seqfuzz_does_not_know(case):
    seqfuzz.assert_agrees(case, ROUTES, known="bundled")


@given(seqfuzz.cases(with_features="lstm", without_features="activations,projection,int8"))
def test_an_lstm_stays_within_one(case):
    last = seqfuzz.case_data(case)["model"]["blocks"][-1]
    for results in seqfuzz.reference(case):
        if last["kind"] == "recurrent" and last["cell"] == "lstm" and "y" in results:
            assert np.all(np.abs(results["y"]) <= 1)


def test_onnx_runtime_gets_the_peephole_case_right():
    [finding] = [found for found in seqfuzz.load_corpus() if found.id == "320f5f6e"]
    assert seqfuzz.assert_agrees(finding.case, "onnx/onnxruntime") == {"onnx/onnxruntime": "agree"}
