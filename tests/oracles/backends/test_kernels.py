"""Routes that choose other kernels for the same processor."""

import attrs
import pytest

from seqfuzz.fuzz.findings.blame import blame
from seqfuzz.oracles.availability import absence
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.backends.routes import BUILT_IN
from seqfuzz.oracles.stages.kernels import Kernels
from seqfuzz.oracles.user_model.routes import user_route
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.user_model.interface import Format

OPENVINO_KERNELS = """
import numpy as np, openvino as ov, openvino.opset13 as ops
x = ops.parameter([2, 16], np.float32)
product = ops.matmul(x, ops.constant(np.ones((16, 16), np.float32)), False, False)
model = ov.Model([ops.tanh(product)], [x])
compiled = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
nodes = compiled.get_runtime_model().get_ops()
used = " ".join(node.get_rt_info()["primitiveType"].astype(str) for node in nodes)
# The plugin's own choice of kernels, which must agree with oneDNN's.
assert "WINOGRAD" not in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"), "AVX-512"
"""
TORCH_KERNELS = "import torch; used = torch.backends.cpu.get_cpu_capability().lower()\n"
TF_KERNELS = """
from tensorflow.python.util import _pywrap_util_port
used = "onednn" * _pywrap_util_port.IsMklEnabled()
"""


@pytest.mark.parametrize(
    ("name", "asking", "holds"),
    [
        ("openvino@avx2", OPENVINO_KERNELS, '"avx2" in used'),
        ("onnx/openvino@SSE41", OPENVINO_KERNELS, '"avx" not in used'),
        ("torch@SSE41", TORCH_KERNELS, 'used == "default"'),
        pytest.param("keras@ONEDNN", TF_KERNELS, "used", marks=pytest.mark.slow),
        pytest.param("keras@NO_ONEDNN", TF_KERNELS, "not used", marks=pytest.mark.slow),
    ],
    ids=lambda value: value if "@" in value else "",
)
def test_the_runtime_really_takes_the_named_kernels(runner, target, name, asking, holds):
    execution = runner.worker(target(name)).call(f"{asking}assert {holds}, used")
    assert not execution.failed, execution.message


def test_kernels_that_the_processor_lacks_are_refused(runner, target):
    route = target("torch").route
    runtime = attrs.evolve(route.runtime, presence=Kernels("FUTURE", {}, "avx4096").presence)
    assert absence(attrs.evolve(route, runtime=runtime), runner) == "this processor has no avx4096"


def test_a_runtime_that_would_not_wholly_heed_the_choice_does_not_offer_it():
    assert not any(route_named(f"{name}@AVX2") for name in ("keras", "keras-jax", "torch/export"))


def test_the_kernels_get_the_blame_only_if_the_usual_ones_are_right():
    route, crash = route_named("torch@AVX2"), Outcome(Verdict.CRASH)
    assert blame(route, crash, BUILT_IN, lambda _: crash).stage == "torch"
    assert blame(route, crash, BUILT_IN, lambda _: Outcome(Verdict.AGREE)).stage == "torch@AVX2"


def test_a_users_model_can_run_on_other_kernels():
    usual, other = (user_route(Format.ONNX, n) for n in ("onnx/openvino", "onnx/openvino@AVX2"))
    assert other.code is usual.code and other.like.name == "onnx/openvino@AVX2"
