import numpy as np
import pytest

from seqfuzz.fuzz.findings.blame import Blame, blame
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong


def returning(*values):
    return Outcome(
        Verdict.MISMATCH, Wrong.VALUES, 0, actual=np.array(values), budget=np.array([1e-6])
    )


OURS, SAME, OTHER = returning(1.0, 2.0), returning(2.0, 1.0), returning(1.0, 3.0)
EXPORTED, SIBLING = "torch/onnx-torchscript/openvino", "torch/onnx-torchscript/onnxruntime"


def blamed(name, failing, ours=OURS):
    """Every other route agrees."""
    agrees = Outcome(Verdict.AGREE)
    return blame(ROUTES[name], ours, list(ROUTES.values()), lambda r: failing.get(r.name, agrees))


@pytest.mark.parametrize(
    ("name", "failing", "expected"),
    [
        ("onnx/openvino", {"onnx/reference": SAME}, Blame("openvino")),
        ("keras-jax", {}, Blame("keras-jax")),
        ("keras-jax", {"keras": SAME}, Blame("keras")),
        ("keras-jax", {"keras": OTHER}, Blame("keras-jax")),
        ("torch/jit-trace", {}, Blame("jit-trace")),
        (EXPORTED, {"torch": SAME, SIBLING: SAME}, Blame("torch")),
        (EXPORTED, {SIBLING: SAME}, Blame("onnx-torchscript")),
        (EXPORTED, {"onnx/openvino": SAME}, Blame("openvino")),
        (EXPORTED, {}, Blame("openvino", via="onnx-torchscript")),
        ("onnx/polygraphy-onnxrt", {}, Blame("polygraphy-onnxrt")),
        ("onnx/polygraphy-onnxrt", {"onnx/onnxruntime": SAME}, Blame("onnxruntime")),
    ],
)
def test_the_stage_that_every_failing_route_shares_is_blamed(name, failing, expected):
    assert blamed(name, failing) == expected


def test_a_failure_during_conversion_is_the_converters():
    raising = Outcome(Verdict.ERROR, message="no", during="onnx-torchscript")
    assert blamed(EXPORTED, {}, raising) == Blame("onnx-torchscript")


def test_a_model_that_its_own_framework_cannot_run_is_not_the_converters_fault():
    tracing = Outcome(Verdict.ERROR, message="no", during="onnx-torchscript")
    eager = Outcome(Verdict.ERROR, step=0, message="in other words")
    assert blamed(EXPORTED, {"torch": eager}, tracing) == Blame("torch")


def test_without_a_second_runtime_it_matters_whether_the_model_was_taken():
    loading, running = (Outcome(Verdict.ERROR, step=step, message="no") for step in (None, 0))
    assert blamed("keras/tf2onnx/onnxruntime", {}, loading) == Blame("tf2onnx")
    assert blamed("keras/tf2onnx/onnxruntime", {}, running) == Blame("onnxruntime", via="tf2onnx")


def test_a_wrapper_is_not_blamed_for_its_runtimes_bug():
    assert blamed("keras-openvino", {"openvino": SAME}) == Blame("openvino")
    assert blamed("keras-openvino", {"openvino": OTHER}) == Blame("keras-openvino")
