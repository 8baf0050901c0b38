"""What is particular to Caffe2, RETURNN, pytorch-to-returnn, Polygraphy and torch's exporters."""

import json

import numpy as np
import pytest

from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, layer, on_routes, run_altered


def values(*shape):
    return DType.FLOAT32.round(np.random.default_rng(shape).uniform(-1, 1, shape))


def lstm(width, directions=1):
    side = Weights(values(4, 3, width), values(4, 3, 3), values(2, 4, 3))
    return Recurrent(Cell.LSTM, *[side] * directions)


def assert_agrees(runner, where, case):
    outcome = runner.check(case, where)
    assert outcome.verdict is Verdict.AGREE, outcome.message


@pytest.mark.parametrize("name", on_routes("caffe2", "caffe2-torch"))
def test_one_inference_lstm_runs_two_bidirectional_batch_first_layers(runner, target, name):
    case = case_of([lstm(5, 2), lstm(6, 2)], Infer(values(4, 2, 5)), options=[F.BATCH_FIRST])
    assert write_program(case, target(name).route, Device.CPU)[0].build.count("InferenceLSTM") == 1
    assert_agrees(runner, target(name), case)


@pytest.mark.route("returnn")
@pytest.mark.parametrize("options", [[], [F.STANDARD_LSTM, F.BATCH_FIRST]])
def test_returnn_takes_sparse_rows_of_lengths_7_5_and_4(runner, target, options):
    indices = np.random.default_rng(0).integers(5, size=(7, 3, 1)).astype(float)
    blocks = [Embedding(values(5, 4)), lstm(4, 2), Linear(values(2, 6), values(2))]
    case = case_of(blocks, Infer(indices, np.array([7.0, 5, 4])), options=options)
    assert_agrees(runner, target("returnn"), case)


@pytest.mark.route("returnn")
def test_returnn_keeps_its_feature_axis_when_a_new_axis_comes_last(runner, target):
    moves = [Transpose(0, 2), Unsqueeze(3), Transpose(0, 3)]
    case = case_of([*moves, Linear(values(2, 5))], Infer(values(4, 3, 5)))
    assert_agrees(runner, target("returnn"), case)


MOVES = [Transpose(0, 1), Linear(values(2, 5)), Unsqueeze(1), Transpose(0, 3), Squeeze(1)]


@pytest.mark.parametrize(
    "name",
    on_routes(
        "onnx/onnxruntime", "openvino", "torch", "flatbuffer/litert", "keras", "caffe2", "returnn"
    ),
)
def test_blocks_that_move_axes_follow_a_batch_first_layer(runner, target, name):
    blocks = [Transpose(0, 1), Transpose(0, 1), lstm(2), Linear(values(5, 3)), *MOVES]
    options = [] if name == "onnx/onnxruntime" else [F.BATCH_FIRST]
    assert_agrees(runner, target(name), case_of(blocks, Infer(values(4, 3, 2)), options=options))


@pytest.mark.route("torch/pytorch-to-returnn")
def test_pytorch_to_returnns_axis_mapping_is_checked(runner, target):
    where = target("torch/pytorch-to-returnn")
    case = case_of([lstm(5), Transpose(0, 2)], Infer(values(4, 2, 5)))
    assert_agrees(runner, where, case)
    unmapped = run_altered(runner, where, case, Device.CPU, "[axes[axis] for", "[axis for")
    assert unmapped.wrong is Wrong.SHAPE


@pytest.mark.route("onnx/polygraphy-onnxrt")
@pytest.mark.parametrize(
    ("old", "new", "promise"),
    [
        ('name="model"', 'name="other"', "named"),
        ("self.runner.last_inference_time()", "None", "inference time"),
        ("self.context.close()", "pass", "inactive after"),
    ],
)
def test_a_runner_that_breaks_a_promise_is_a_finding(runner, target, old, new, promise):
    case = case_of([layer(Cell.LSTM)], infer(1))
    outcome = run_altered(runner, target("onnx/polygraphy-onnxrt"), case, Device.CPU, old, new)
    assert outcome.verdict is Verdict.ERROR and promise in outcome.message


@pytest.mark.route("keras/polygraphy-tf")
def test_a_timeline_is_saved_only_on_request(target, tmp_path):
    where = target("keras/polygraphy-tf")
    with Runner(WorkerSettings(folder=tmp_path)) as runner:
        assert_agrees(runner, where, case_of([layer(Cell.RNN)], infer(1)))
        assert not list(tmp_path.iterdir())
        assert_agrees(runner, where, case_of([layer(Cell.RNN)], infer(1), options=[F.TIMELINE]))
    assert json.loads((tmp_path / "timeline/run-0").read_text())["traceEvents"]


@pytest.mark.route("torch/compile")
def test_a_model_that_was_not_compiled_is_a_harness_fault(runner, target):
    case, where = case_of([layer(Cell.RNN)], infer(1)), target("torch/compile")
    with pytest.raises(HarnessFault, match="nothing was compiled"):
        run_altered(runner, where, case, Device.CPU, "model.compile(fullgraph=True)", "pass")


@pytest.mark.parametrize(
    "name", on_routes("torch/jit-trace", "torch/export", "torch/onnx-torchscript/onnxruntime")
)
def test_an_exported_model_runs_at_other_shapes_than_its_example(runner, target, name):
    case = case_of([lstm(5)], Infer(values(3, 2, 5)), options=[F.DYNAMIC_BATCH])
    case = type(case)(case.model, (*case.script, Infer(values(3, 5, 5))), case.options)
    arrays = write_program(case, target(name).route, Device.CPU)[0].arrays
    assert [arrays[x].shape[1] for x in ("x_example", "x_0", "x_1")] == [3, 2, 5]
    assert_agrees(runner, target(name), case)


class TestContract:
    def case(self, mistake):
        script = [infer(1), Misuse(mistake), infer(1)]
        return case_of([layer(Cell.LSTM)], *script, options=[F.STATEFUL])

    def test_a_call_that_is_not_refused_is_a_mismatch(self, runner, target):
        lenient = "self.loaded.run(names, {n: v for n, v in feeds.items() if n != 'extra'})"
        where, case = target("onnx/onnxruntime"), self.case(Mistake.EXTRA_INPUT)
        outcome = run_altered(
            runner, where, case, Device.CPU, "self.loaded.run(names, feeds)", lenient
        )
        assert (outcome.wrong, outcome.step) == (Wrong.ACCEPTED, 1)

    def test_a_refusal_that_spoils_the_state_is_a_mismatch(self, runner, target):
        spoiling = "except Exception:\n        call.__self__.request.reset_state()\n"
        where, case = target("openvino"), self.case(Mistake.WRONG_SHAPE)
        outcome = run_altered(runner, where, case, Device.CPU, "except Exception:\n", spoiling)
        assert (outcome.wrong, outcome.step) == (Wrong.VALUES, 2)

    def test_another_type_may_be_converted_only_where_that_is_documented(self, runner, target):
        case = self.case(Mistake.WRONG_DTYPE)
        assert_agrees(runner, target("openvino"), case)
        converting = "self.loaded.run(names, {n: v.astype('f') for n, v in feeds.items()})"
        where, old = target("onnx/onnxruntime"), "self.loaded.run(names, feeds)"
        assert run_altered(runner, where, case, Device.CPU, old, converting).wrong is Wrong.ACCEPTED
