"""`seqfuzz check` on the formats other than ONNX."""

import pickle
import zipfile

import pytest

from tests import models
from tests.checking import agreeing, assert_noise_gets_in, check, make, replayed, reproduced
from tests.support import folders, seqfuzz


@pytest.mark.slow
@pytest.mark.long
def test_openvino_is_blamed_for_disagreeing_with_itself_and_its_variables_are_found(tmp_path):
    models.layered(tmp_path / "padded.onnx", "RNN", lengths=True)
    models.layered(tmp_path / "plain.onnx", "RNN")
    make(
        tmp_path,
        """import openvino as ov, openvino.passes
ov.save_model(ov.Core().read_model("padded.onnx"), "padded.xml")
model, passes = ov.Core().read_model("plain.onnx"), ov.passes.Manager()
model.reshape({"audio": [-1, 2, 6], "gru_state": [1, 2, 16], "h0": [1, 2, 16]})
passes.register_pass(ov.passes.MakeStateful({"gru_state": "gru_stateN", "h0": "hn"}))
passes.run_passes(model)
ov.save_model(model, "held.xml")""",
    )
    code, summary, _ = check(tmp_path, "held.xml", "--cases=50", "--routes=openvino")
    assert (code, len(summary["variables"]), summary["not_holding"]) == (0, 2, [])
    assert {"fresh_reset", "set_queried", "snapshot", "streaming"} <= summary["relations"].keys()
    [finding] = check(tmp_path, "padded.xml", "--cases=2")[1]["findings"]
    assert finding["stage"] == "openvino"
    assert reproduced(tmp_path, finding)[1].returncode == 1
    assert not assert_noise_gets_in(tmp_path / "held.xml")
    (tmp_path / "held.bin").unlink()
    assert "held.bin are missing" in seqfuzz("check", "held.xml", cwd=tmp_path).stderr


@pytest.mark.route("torch/jit-trace")
@pytest.mark.long
def test_a_factorys_finding_blames_the_converter_and_runs_only_when_named(tmp_path, target):
    target("torch/jit-trace")
    make(tmp_path, "")
    [finding] = check(tmp_path, "nets:branching", "--routes=torch/jit-trace", "--cases=9")[1][
        "findings"
    ]
    assert finding["stage"] == "jit-trace"
    assert reproduced(tmp_path, finding)[1].returncode == 1
    assert replayed(tmp_path)[0] == "skipped"
    assert replayed(tmp_path, "--model=nets:branching")[0] == "expected_failure"


@pytest.mark.route("torch/jit-trace")
@pytest.mark.long
def test_a_modules_hidden_state_and_randomness_are_told_apart(tmp_path, target):
    target("torch")
    make(tmp_path, "")
    code, summary, said = check(tmp_path, "nets:average", "--routes=torch/jit-trace", "--cases=30")
    assert (code, summary["random_outputs"], "holds state" in said) == (0, [], True)
    assert summary["not_holding"] == ["inputs_kept"]
    code, summary, _ = check(tmp_path, "nets:noisy", "--routes=torch", "--cases=3")
    assert (code, summary["random_outputs"]) == (0, ["output"])


class Payload:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.route("torch/export")
@pytest.mark.long
def test_a_pt2_file_is_checked_and_its_pickles_run_only_by_flag(tmp_path, target):
    target("torch/export")
    make(
        tmp_path,
        """import nets, torch
axes = [{0: torch.export.Dim("batch", max=3)}] * 2
example = (torch.zeros(2, 4), torch.zeros(2, 8))
torch.export.save(torch.export.export(nets.cell(), example, dynamic_shapes=axes), "cell.pt2")""",
    )
    route = "torch/onnx-torchscript/onnxruntime"
    code, summary, _ = check(tmp_path, "cell.pt2", f"--routes={route}", "--cases=10")
    assert (code, agreeing(summary), summary["states"]) == (0, {"torch", route}, {"h": "h_next"})
    assert list(summary["axes"].values()) == [[1, 3]]
    assert assert_noise_gets_in(tmp_path / "cell.pt2")
    with (
        zipfile.ZipFile(tmp_path / "cell.pt2") as old,
        zipfile.ZipFile(tmp_path / "bad.pt2", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, pickle.dumps(Payload(), 2) if "sample_inputs" in name else old.read(name)
            )
    done = seqfuzz("check", "bad.pt2", *folders(tmp_path), cwd=tmp_path)
    assert (done.returncode, "--allow-pickle" in done.stderr) == (2, True)
    assert (
        "--allow-pickle" not in seqfuzz("check", "bad.pt2", "--allow-pickle", cwd=tmp_path).stderr
    )


@pytest.mark.route("keras/tflite/litert")
@pytest.mark.long
def test_keras_and_tflite_files(tmp_path, target):
    target("keras/tflite/litert")
    make(
        tmp_path,
        """import keras, keras_nets, tensorflow as tf
keras_nets.streaming().save("streaming.keras")
keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x * 2)]).save("lambda.keras")
weights = tf.random.uniform([4, 4], -1, 1)
step = tf.function(lambda x, h: {"y": x * h, "h_out": tf.tanh(x @ weights + h)})
traced = step.get_concrete_function(*(tf.TensorSpec([1, 4], name=name) for name in "xh"))
converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], step)
open("step.tflite", "wb").write(converter.convert())""",
    )
    code, summary, _ = check(tmp_path, "step.tflite", "--state=h=Identity", "--cases=20")
    assert (code, len(agreeing(summary))) == (0, 3)
    code, summary, _ = check(
        tmp_path, "streaming.keras", "--routes=keras", "--with=fresh_reset", "--cases=2"
    )
    assert (code, agreeing(summary), summary["variables"]) == (0, {"keras"}, ["gru.0"])
    assert not assert_noise_gets_in(tmp_path / "step.tflite", state=["h=Identity"])
    assert not assert_noise_gets_in(tmp_path / "streaming.keras")
    done = seqfuzz("check", "lambda.keras", cwd=tmp_path)
    assert (done.returncode, "--allow-pickle" in done.stderr) == (2, True)
