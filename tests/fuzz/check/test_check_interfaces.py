"""The interfaces that exported models have, with no flags."""

import importlib.util
import tomllib

import pytest

from tests import models, served_models
from tests.checking import agreeing, check, make, with_fault
from tests.support import folders, seqfuzz

pytestmark = pytest.mark.slow
BOTH = {"onnx/onnxruntime", "onnx/openvino", "onnx/openvino-default"}


def roles(summary):
    return {name: port["role"] for name, port in summary["inputs"].items()}


def test_a_mask_that_is_only_counted_pads_on_the_right_and_padding_is_not_compared(tmp_path):
    model = served_models.grouped_queries(tmp_path / "m.onnx")
    code, summary, _ = check(tmp_path, model, "--cases=16")
    assert (code, summary["refused"], agreeing(summary)) == (0, 0, BOTH)
    assert summary["inputs"]["attention_mask"]["shape"] == ["batch", "total"]
    assert summary["served"]["right"] and "padding on the left" in summary["not_tested"]


def test_a_preallocated_cache_is_filled_to_its_end(tmp_path):
    model = served_models.preallocated(tmp_path / "m.onnx")
    late = with_fault(tmp_path, ("pass", "results['y'] += feeds['b'].max() > 46"))
    code, summary, _ = check(tmp_path, model, "--cases=20")
    assert (code, summary["cautions"], summary["refused"]) == (0, [], 0)
    assert roles(summary) == {"x": "values", "cache": "state", "a": "positions", "b": "filled"}
    assert check(tmp_path, model, *late, "--cases=6")[0] == 1


def test_a_counter_that_feeds_back_is_state(tmp_path):
    code, summary, said = check(
        tmp_path, served_models.with_a_counter(tmp_path / "m.onnx"), "--cases=4"
    )
    assert (code, summary["states"], summary["longest_stream"]) == (0, {"offset": "moved"}, 20)
    assert "ended early" in said


def test_a_merged_decoder_fills_its_cross_attention_cache_once(tmp_path):
    merged, plain = (
        served_models.merged(tmp_path / "m.onnx"),
        served_models.unmerged(tmp_path / "s.onnx"),
    )
    code, summary, said = check(tmp_path, merged, "--against", plain, "--cases=12")
    assert (code, summary["routes"]["onnx/onnxruntime"]["agree"]) == (0, 12)
    assert roles(summary)["use_cache_branch"] == "started" and "written by the first call" in said
    assert summary["matched"]["outputs"] == {"y": "result"}


def test_external_data_behind_links_is_found_by_every_route(tmp_path):
    (snapshot := tmp_path / "snapshots/main").mkdir(parents=True)
    model = models.layered(snapshot / "m.onnx", save_as_external_data=True, location="weights")
    for index, file in enumerate(list(snapshot.iterdir())):
        file.rename(tmp_path / f"blob{index}")
        file.symlink_to(f"../../blob{index}")
    code, summary, _ = check(tmp_path, model, "--cases=2")
    assert (code, agreeing(summary), summary["cautions"]) == (0, BOTH, [])


def test_all_questions_come_at_once_with_a_file_to_edit(tmp_path):
    graph = """g (float[2, 3] x, float rate, float gain, float[2, 5] extra)
        => (float[2, 3] y, float[2, 5] z) {a = Mul(x, rate) y = Mul(a, gain) z = Neg(extra)}"""
    model = models.from_text(tmp_path / "m.onnx", graph)
    done = seqfuzz("check", model, *folders(tmp_path), "--range=x=0..2")
    assert done.returncode == 2 and all(
        f"input {n}" in done.stderr for n in ("rate", "gain", "extra")
    )
    text = (answers := tmp_path / "run/check.toml").read_text()
    assert tomllib.loads(text)["range"] == {"x": "0.0..2.0"}
    answers.write_text(
        text.replace('# "rate" = "VALUE"', "rate = 2").replace('# "gain" = "VALUE"', "gain = 3")
    )
    code, summary, _ = check(tmp_path, model, "--config", answers, "--cases=1")
    assert (code, summary["states"], roles(summary)["gain"]) == (0, {"extra": "z"}, "constant")


@pytest.fixture
def factories(tmp_path):
    (tmp_path / "served.py").write_text(served_models.TORCH_FACTORIES)


@pytest.mark.route("torch/ov-convert/openvino")
@pytest.mark.long
def test_left_padding_shows_a_converters_nan(tmp_path, target, factories):
    target(route := "torch/ov-convert/openvino")
    code, summary, said = check(tmp_path, "served:padded", f"--routes={route}", "--cases=2")
    [finding] = summary["findings"]
    assert (code, "is nan" in said) == (1, True)
    assert finding["title"].endswith("with padding on the left")


@pytest.mark.route("torch/export")
@pytest.mark.long
def test_state_in_buffers_is_kept_by_export_and_lost_by_onnx(tmp_path, target, factories):
    target("torch/export")
    lossy = "torch/onnx-torchscript/onnxruntime"
    code, summary, _ = check(
        tmp_path, "served:buffered", f"--routes=torch/export,{lossy}", "--cases=1"
    )
    [finding] = summary["findings"]
    assert (code, finding["route"], agreeing(summary)) == (1, lossy, {"torch", "torch/export"})


@pytest.mark.route("keras/tflite/litert")
@pytest.mark.long
def test_a_tflite_model_is_reset_and_its_other_signature_is_named(tmp_path, target):
    target("keras/tflite/litert")
    make(tmp_path, served_models.TWO_SIGNATURES)
    code, summary, _ = check(tmp_path, "m.tflite", "--cases=4")
    [finding] = summary["findings"]
    assert (code, finding["stage"], finding["features"]) == (1, "litert", ["fresh_reset"])
    assert summary["routes"]["flatbuffer/tflite-micro"]["agree"] == 4
    assert (summary["model"]["part"], "its part amplify" in summary["not_tested"]) == ("step", True)
    assert check(tmp_path, "m.tflite::amplify", "--cases=1")[1]["model"]["part"] == "amplify"


@pytest.mark.route("torch/export")
@pytest.mark.long
def test_a_nested_cache_is_paired_and_compared_with_a_hugging_face_folder(tmp_path, factories):
    if not importlib.util.find_spec("transformers"):
        pytest.skip("transformers is not installed")
    make(tmp_path, served_models.TINY_GPT)
    code, summary, _ = check(tmp_path, "served:decoder", "--against=tiny", "--cases=8")
    assert (code, summary["routes"]["torch"]["agree"]) == (0, 8)
    assert summary["states"]["past_1_0"] == "output_1_1_0"
    assert summary["matched"]["states"]["past_1_0"] == "layers.1.keys"
    assert summary["served"].keys() >= {"left", "reorder", "trim"}
