"""Every layout of a cache, and every operator for it, gives the one reference's results."""

import attrs
import numpy as np
import pytest

from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.data.script import Infer, Query, ResetAll, Set, Trim
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, on_routes, run_altered

SERVED = [F.STATEFUL, F.DYNAMIC_TIME, F.DYNAMIC_BATCH]
ORT = "onnx/onnxruntime"


def values(*shape):
    return DType.FLOAT32.round(np.random.default_rng(shape).uniform(-1, 1, shape))


def attention(heads=2, **changes):
    return Attention(
        values(heads, 16, 3), values(2, 16, 3) / 2, -values(2, 16, 3), rotary_base=100.0
    ).but(**changes)


def steps(*lengths, rows=2):
    return [Infer(values(n, rows, 3 + i)[..., :3]) for i, n in enumerate(lengths)]


def on(name, *rest):
    return pytest.param(name, *rest, marks=pytest.mark.route(name))


def agrees(runner, where, case, spelled=""):
    outcome = runner.check(case, where)
    assert outcome.verdict is Verdict.AGREE, outcome.message
    assert spelled in "".join(write_program(case, where.route, Device.CPU)[0].segments)


@pytest.mark.parametrize(
    ("name", "options", "spelled"),
    [
        on(ORT, [F.PREALLOCATED], "TensorScatter"),
        on(ORT, [F.PREALLOCATED, F.SHARED_BUFFER, F.GROUP_QUERY], "InPlace(loaded"),
        on(ORT, [F.PREALLOCATED, F.MULTI_HEAD, F.CONTRIB_ROTARY], "MultiHeadAttention"),
        on(ORT, [F.RING_CACHE, F.GIVEN_POSITIONS], "circular"),
        on(ORT, [F.SLIDING_CACHE, F.PLAIN_ROTARY], "Slice"),
        on(ORT, [F.SLIDING_CACHE, F.GROUP_QUERY, F.PACKED_QKV], "sliding_window_cache"),
        on(ORT, [F.GROUP_QUERY, F.INT8_CACHE], "PER_TENSOR"),
        on("openvino", [F.PREALLOCATED], "scatter_update"),
        on("openvino", [F.RING_CACHE], "ops.mod"),
        on("openvino", [F.SLIDING_CACHE], "ops.slice(all_key0"),
        on("openvino-paged", [], "with_windows("),
        on("torch", [F.PREALLOCATED], "index_copy("),
        on("torch", [F.RING_CACHE, F.THROUGH_VIEWS], "view[:]"),
        on("torch", [F.SLIDING_CACHE], "[:, :, -3:]"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else None,
)
def test_a_window_holds_through_prefill_chunks_and_decoding(runner, target, name, options, spelled):
    script = [*steps(4, 2, 1, 1, 3, 1), ResetAll(), *steps(2, 1)]
    agrees(
        runner,
        target(name),
        case_of([attention(window=3)], *script, options=SERVED + options),
        spelled,
    )


@pytest.mark.parametrize("name", on_routes(ORT, "openvino", "openvino-paged", "torch"))
def test_padded_requests_fork_and_start_again_with_another_batch(runner, target, name):
    def step(tokens, beams):
        tokens = np.array(tokens, float).T
        return Infer(values(*tokens.shape, 3), beams=np.array(beams, float), attention_mask=tokens)

    script = [
        step([[0, 1, 1], [1, 1, 0]], [0, 1]),
        step([[1], [1], [0]], [1, 0, 1]),
        step([[1, 1]], [2]),
        ResetAll(),
        step([[1, 0]] * 4, [0, 1, 2, 3]),
    ]
    agrees(runner, target(name), case_of([attention(heads=4)], *script, options=SERVED))


@pytest.mark.route("openvino-paged")
def test_a_packed_result_with_too_few_tokens_is_the_runtimes_fault(runner, target):
    case, call = case_of([attention()], *steps(3), options=SERVED), "request.infer(given)[0]"
    outcome = run_altered(runner, target("openvino-paged"), case, Device.CPU, call, f"{call}[:0]")
    assert (outcome.verdict, outcome.wrong) == (Verdict.MISMATCH, Wrong.SHAPE)


@pytest.mark.route("openvino-paged")
def test_beams_that_share_a_page_part_when_they_write_to_it(runner, target):
    script = [attrs.evolve(s, beams=np.zeros(2)) for s in steps(33, 1, 1, 3)]
    script[2:2] = [attrs.evolve(steps(1)[0], beams=np.array([1.0, 0])), Trim(4)]
    agrees(runner, target("openvino-paged"), case_of([attention()], *script, options=SERVED))


@pytest.mark.route("onnx/onnxruntime-genai")
@pytest.mark.parametrize("options", [[], [F.GENERATED], [F.GENERATED, F.PREALLOCATED]], ids=str)
def test_a_generator_appends_generates_and_rewinds(runner, target, options):
    blocks = [Embedding(values(4, 3)), attention().resized(head=1, group=1)]
    script = [infer(1, 2, 3), infer(0), infer(2), Trim(2), infer(3, 1), ResetAll(), infer(2)]
    case = case_of(blocks, *script, options=SERVED + options)
    agrees(runner, target("onnx/onnxruntime-genai"), case, "session.rewind(2)")


@pytest.mark.parametrize(
    "name", on_routes("torch", "torch/jit-trace", "torch/export", "unrolled/variables/litert")
)
def test_state_inside_the_model_is_read_set_and_reset(runner, target, name):
    block = Memory(Topology.ACCUMULATE, np.full((1, 1, 1), 5.0))
    script = [infer(1), Query(), Set("m0", np.ones((1, 1, 1))), infer(2), ResetAll(), infer(3)]
    agrees(runner, target(name), case_of([block], *script, options=[F.STATEFUL, F.IN_BUFFERS]))


@pytest.mark.route("torch/executorch")
@pytest.mark.parametrize("options", [[], [F.XNNPACK]], ids=str)
def test_executorch_keeps_a_cache_in_its_buffers(runner, target, options):
    script = [*steps(2, 2), ResetAll(), *steps(2)]
    case = case_of([attention()], *script, options=[F.STATEFUL, F.IN_BUFFERS, *options])
    agrees(runner, target("torch/executorch"), case, "index_copy_(")


def test_many_equal_values_that_all_round_one_way_are_no_finding(runner, target):
    almost_half_a_step = DType.FLOAT32.round(np.arange(100.499, 108).reshape(1, 8, 1) / 128)
    block = Attention(np.zeros((1, 8, 1)), np.zeros((1, 8, 1)), almost_half_a_step)
    options = [F.STATEFUL, F.GROUP_QUERY, F.INT8_CACHE]
    agrees(runner, target(ORT), case_of([block], *[infer(1)] * 60, options=options), "cache_scale")


@pytest.mark.route("torch/jit-trace")
def test_a_converters_longer_example_fits_behind_the_initial_cache(runner, target):
    block = attention(initial_k=values(3, 2, 64))
    options = [F.STATEFUL, F.DYNAMIC_TIME, F.PREALLOCATED]
    agrees(runner, target("torch/jit-trace"), case_of([block], *steps(1), options=options))
