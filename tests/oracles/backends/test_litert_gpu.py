"""Unrolled models on LiteRT, and the proof that its GPU accelerator ran them."""

import attrs
import numpy as np
import pytest

from seqfuzz.oracles.backends.routes import BUILT_IN
from seqfuzz.oracles.backends.tflite import loader as tflite
from seqfuzz.oracles.backends.tflite.flatbuffer import FlatbufferBuilder
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.paste import paste
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.blocks.reshaping import Unsqueeze
from seqfuzz.strategies.data.script import Infer, Query
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, layer, results_of, run_altered, summing

NAME = "unrolled/litert"
DEVICES = [Device.CPU, pytest.param(Device.GPU, marks=pytest.mark.gpu)]
PLAIN = case_of([layer(Cell.LSTM)], infer(1, 2))
# The GPU refuses five axes, and has known bugs with some activations.
UNWANTED = frozenset({F.LONG, F.WIDE, F.UNSQUEEZE, F.ACTIVATIONS})

pytestmark = pytest.mark.route(NAME)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "feature",
    [
        *(F.RNN, F.LINEAR_BEFORE_RESET, F.LINEAR_AFTER_RESET, F.PEEPHOLES, F.PROJECTION),
        *(F.BIDIRECTIONAL, F.NAN_PADDING, F.EMBEDDING, F.DEPTHWISE, F.DILATED, F.STATE_SPACE),
        *(F.LAYER_NORM, F.RESIDUAL, F.WRONG_SHAPE),
    ],
)
def test_each_kind_of_block_agrees_with_the_reference(runner, target, device, feature):
    where = target(NAME, device)
    source = CaseSource(where.route.scope(device, frozenset({feature}), UNWANTED))
    outcome = runner.check(source.draw("0"), where)
    assert outcome.verdict is Verdict.AGREE, outcome.message


@pytest.mark.parametrize("device", DEVICES)
def test_the_caller_carries_the_state(runner, target, device):
    blocks = [summing(), Memory(Topology.DELAY)]
    case = case_of(blocks, infer(1, 2), infer(3, 4), Query(), options=[F.STATEFUL])
    first, second, queried = results_of(runner, target(NAME, device), case)
    assert (first["y"].ravel().tolist(), second["y"].ravel().tolist()) == ([0, 0], [1, 3])
    assert (queried["h0"].item(), queried["m1"].ravel().tolist()) == (10, [6, 10])


def test_a_script_needs_no_inference(runner, target):
    case = attrs.evolve(PLAIN, script=(Query(),), options=frozenset({F.STATEFUL}))
    assert runner.check(case, target(NAME)).verdict is Verdict.AGREE


def test_only_the_unrolled_model_goes_to_the_gpu():
    on_litert = [route for route in BUILT_IN if route.runtime.stage.name == "litert"]
    assert [route.name for route in on_litert if not route.cpu_only] == [NAME]


@pytest.mark.gpu
def test_a_node_that_the_gpu_refuses_is_unsupported_with_the_reason(runner, target):
    """XNNPACK could take the nodes with five axes, and counts as an accelerator too."""
    five_axes = case_of([Unsqueeze(0), Unsqueeze(0), Linear(np.ones((1, 1)))], infer(1, 2))
    assert runner.check(five_axes, target(NAME)).verdict is Verdict.AGREE
    outcome = runner.check(five_axes, target(NAME, Device.GPU))
    assert outcome.verdict is Verdict.UNSUPPORTED and "less than 5" in outcome.message


@pytest.mark.gpu
def test_the_fused_lstm_is_unsupported(runner, target):
    where = target(NAME, Device.GPU)
    fused = attrs.evolve(where.route, builder=FlatbufferBuilder)
    program, _ = write_program(PLAIN, fused, Device.GPU)
    assert runner.worker(where).run(program.segments, program.arrays).failed == "unsupported"


@pytest.mark.gpu
def test_half_precision_is_caught(runner, target):
    where = target(NAME, Device.GPU)
    assert runner.check(PLAIN, where).verdict is Verdict.AGREE
    outcome = run_altered(runner, where, PLAIN, Device.GPU, "enforce_f32=True", "enforce_f32=False")
    assert outcome.verdict is Verdict.MISMATCH


@pytest.mark.gpu
@pytest.mark.parametrize("signatures", ["parsed.signatureDefs", "None"])
def test_a_users_model_keeps_the_order_of_its_ports(runner, target, signatures):
    where = target(NAME, Device.GPU)
    case = case_of([Linear(np.full((1, 1), 2.0)), summing()], Infer(np.ones((2, 1, 1))))
    program, _ = write_program(case, where.route, Device.CPU)
    segments = [
        f"""
parsed = schema.ModelT.InitFromPackedBuf(model)
parsed.signatureDefs[0].inputs.reverse()
parsed.signatureDefs[0].outputs.reverse()
parsed.signatureDefs = {signatures}
packer = flatbuffers.Builder()
packer.Finish(parsed.Pack(packer), b"TFL3")
model = bytes(packer.Output())
session = LiteOnGpu(model, on_gpu(model), ["given", "state"], ["sums", "last"])
feeds = dict(given=np.ones((2, 1, 1), "f"), state=np.full((1, 1), 10, "f"))
seen = session.infer(feeds)""",
        'session.infer({**feeds, "given": feeds["given"][:1]})',
    ]
    pasted = paste((*where.route.sources, tflite.__file__), "\n".join(segments))
    head = "\n".join([program.segments[0], *pasted.imports, *pasted.definitions])
    execution = runner.worker(where).run([head, *segments], program.arrays)
    assert execution.failed == "unsupported", execution.message
    seen = execution.results[1]
    assert (seen["sums"].ravel().tolist(), seen["last"].item()) == ([12, 14], 14)
