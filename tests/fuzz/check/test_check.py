"""`seqfuzz check` on ONNX models, from the file to the stored finding."""

import shutil

import numpy as np
import onnx
import pytest

from seqfuzz.fuzz.check.faults.failing import single_call
from seqfuzz.fuzz.store.corpus import BUNDLED, find_entry
from seqfuzz.oracles.user_model.graphs.anonymous import anonymised
from seqfuzz.strategies.text import one_line
from seqfuzz.strategies.user_model.feeds import all_feeds
from seqfuzz.strategies.user_model.interface import Format, Interface, Source
from tests import models
from tests.checking import VAD, assert_noise_gets_in, check, replayed, reproduced, with_fault
from tests.support import HOSTILE, in_process, run_script, seqfuzz

RELU_LEAKS = 'node.op_type = {"Relu": "LeakyRelu"}.get(node.op_type, node.op_type)'


@pytest.mark.parametrize(
    ("trigger", "cell", "known", "cases"),
    [
        ("peepholes", "LSTM", "320f5f6e", 1),
        pytest.param("lengths", "RNN", "383f9a27", 6, marks=pytest.mark.slow),
    ],
)
@pytest.mark.long
def test_a_real_fault_in_one_layer_is_named_blamed_and_cut_out(
    tmp_path, trigger, cell, known, cases
):
    model = models.layered(tmp_path / "m.onnx", cell, **{trigger: True}, save_as_external_data=True)
    code, summary, said = check(tmp_path, model, f"--cases={cases}")
    [finding] = summary["findings"]
    assert (code, finding["stage"], finding["node"]) == (1, "openvino", f"{cell} 'secret/cell'")
    bundled = find_entry(known, BUNDLED)[1]
    assert finding["bundled"] == known
    assert all(one_line(text) in said for text in (bundled.title, bundled.note, bundled.upstream))
    assert [node.op_type for node in onnx.load(finding["files"][0]).graph.node] == [cell]
    for file in tmp_path.glob("m.onnx*"):
        file.unlink()
    script, done = reproduced(tmp_path, finding)
    assert (done.returncode, "AssertionError" in done.stderr) == (1, True)
    assert len(script.splitlines()) < 80
    assert replayed(tmp_path)[0] == "expected_failure"


@pytest.mark.slow
@pytest.mark.long
def test_the_same_model_without_the_trigger_passes(tmp_path):
    code, summary, _ = check(tmp_path, models.layered(tmp_path / "m.onnx"), "--cases=40")
    assert (code, summary["routes"]["onnx/openvino"]["agree"]) == (0, 40)
    assert summary["states"] == {"gru_state": "gru_stateN", "h0": "hn", "c0": "cn"}
    assert summary["relations"]["streaming"] and not summary["not_holding"]
    assert not (tmp_path / "corpus").exists()


def test_noise_and_float64_reach_into_an_onnx_model_and_leave_its_masks_alone(tmp_path):
    assert assert_noise_gets_in(models.decoder(tmp_path / "m.onnx"))


@pytest.mark.slow
def test_a_decoders_inputs_are_worked_out_and_get_valid_values(tmp_path):
    code, summary, said = check(tmp_path, models.decoder(tmp_path / "m.onnx"), "--cases=60")
    assert (code, summary["cases"], summary["refused"], summary["not_holding"]) == (0, 60, 0, [])
    shapes = {name: port["shape"] for name, port in summary["inputs"].items()}
    assert shapes["attention_mask"] == ["input_ids.0", "total"]
    assert shapes["past_key"] == shapes["past_value"] == ["input_ids.0", "past", 8]
    assert "token ids in 0..49" in said and "within 0..39" in said
    assert summary["relations"]["streaming"]


@pytest.mark.slow
@pytest.mark.long
def test_a_model_that_cannot_stream_is_a_finding_only_if_streaming_was_asked_for(tmp_path):
    model = models.decoder(tmp_path / "m.onnx", causal=False)
    code, summary, _ = check(tmp_path, model, "--cases=60")
    assert (code, summary["not_holding"]) == (0, ["streaming"])
    asked = ("--cases=1", "--with=streaming", "--routes=onnx/onnxruntime")
    code, summary, _ = check(tmp_path, model, *asked)
    [finding] = summary["findings"]
    assert (code, finding["stage"], finding["features"]) == (1, "model", ["streaming"])
    assert reproduced(tmp_path, finding)[1].returncode == 1
    assert replayed(tmp_path)[0] == "expected_failure"


@pytest.mark.slow
@pytest.mark.long
def test_a_difference_within_a_branch_is_located_but_nobody_is_blamed(tmp_path):
    model, fault = models.detector(tmp_path / "m.onnx"), with_fault(tmp_path, RELU_LEAKS)
    code, summary, _ = check(tmp_path, model, *VAD, *fault, "--cases=3")
    [finding] = summary["findings"]
    assert (code, finding["stage"], finding["node"]) == (1, "undecided", "Relu 'rectify'")
    assert "onnx/faulty differs from onnx/onnxruntime" in finding["title"]
    assert check(tmp_path, model, *VAD, *fault, "--cases=1")[0] == 0
    model.unlink()
    script, done = reproduced(tmp_path, finding, *fault[:2])
    assert (done.returncode, "AssertionError" in done.stderr) == (1, True)
    assert run_script(tmp_path, script.replace('"LeakyRelu"', '"Relu"')).returncode == 0
    assert replayed(tmp_path, *fault[:2])[0] == "expected_failure"
    assert "rectify" in in_process("show", finding["path"]).stdout
    assert "are those of ONNX Runtime" in seqfuzz("draft", finding["path"], *fault[:2]).stdout
    assert "No smaller case" in seqfuzz("reduce", finding["path"], *fault[:2]).stdout


@pytest.mark.slow
@pytest.mark.long
def test_a_large_model_is_referred_to_by_path_and_hash(tmp_path):
    model = models.detector(tmp_path / "m.onnx")
    fault = with_fault(
        tmp_path,
        (
            "pass",
            "results = {n: v + ('input' in feeds) * (v.ndim == 2) for n, v in results.items()}",
        ),
    )
    [finding] = check(tmp_path, model, *VAD, *fault, "--cases=1")[1]["findings"]
    stored = [file for file in (tmp_path / "corpus").rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in stored) < model.stat().st_size / 5
    assert reproduced(tmp_path, finding, *fault[:2])[1].returncode == 1
    moved = shutil.move(model, tmp_path / "moved.onnx")
    models.decoder(model)
    assert replayed(tmp_path, *fault[:2]) == (
        "failed",
        "its model m.onnx has changed: name the old one with --model",
    )
    assert replayed(tmp_path, *fault[:2], "--model", moved)[0] == "expected_failure"


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.slow
def test_anonymising_leaves_no_name_or_weight_and_keeps_the_fault(tmp_path, large):
    model = models.layered(tmp_path / "secret.onnx", width=32 if large else 8)
    planted = RELU_LEAKS
    if large:  # Only a model that has both ends has this fault.
        planted = "if node.op_type == 'Softmax' and len(body.node) > 8: node.op_type = 'Sigmoid'"
    fault = with_fault(tmp_path, planted)
    _, summary, said = check(tmp_path, model, *fault, "--cases=1", "--anonymise")
    [finding] = summary["findings"]
    assert "the fault survives" in said
    originals = [
        t.raw_data[:16] for t in onnx.load(model).graph.initializer if len(t.raw_data) > 16
    ]
    model.unlink()
    script, done = reproduced(tmp_path, finding, *fault[:2])
    assert (done.returncode, "AssertionError" in done.stderr) == (1, True)
    shared = [*(tmp_path / "corpus").rglob("*.*"), *(tmp_path / "run").glob("*.onnx")]
    content = b"".join(
        [script.encode(), *(bytes(f.name, "ascii") + f.read_bytes() for f in shared)]
    )
    for private in (b"secret", b"audio", b"frames", b"norm'", *originals):
        assert private not in content
    assert (tmp_path / "corpus/models").exists() == large
    assert replayed(tmp_path, *fault[:2])[0] == "expected_failure"


@pytest.mark.parametrize(
    ("fault", "flags", "verdict"),
    [
        ("feeds['x'].shape[0] > 2 and os.abort()", [], "crash"),
        ("feeds['x'] *= 0", ["--with=inputs_kept"], "mismatch"),
        ("results['y'] = results['y'].astype('float64')", [], "mismatch"),
        ("results['y'] = results['y'][:1]", [], "mismatch"),
    ],
)
@pytest.mark.slow
@pytest.mark.long
def test_other_failures_are_blamed_or_reported_and_reproduce(tmp_path, fault, flags, verdict):
    model = models.from_text(
        tmp_path / "m.onnx", "g (float[n, 3] x) => (float[n, 3] y) {y = Exp(x)}"
    )
    plugin = with_fault(tmp_path, ("pass", fault))
    [finding] = check(tmp_path, model, *plugin, *flags, "--cases=12")[1]["findings"]
    assert finding["verdict"] == verdict
    assert finding["stage"] == ("undecided" if fault.startswith("results") else "faulty")
    done = reproduced(tmp_path, finding, *plugin[:2])[1]
    assert done.returncode != 0
    assert ("AssertionError" in done.stderr) is ("Traceback" in done.stderr)


@pytest.mark.slow
def test_the_budget_follows_the_models_own_sensitivity(tmp_path):
    """The same nudge is a fault in a calm model, and is rounding in one that cancels."""
    nudge = with_fault(tmp_path, ("pass", "results['y'] += 1e-4"))
    graph = "g (float[8] x) => (float[8] y) <float c = {%d}> {a=Add(x, c) b=Abs(a) y=Sub(b, c)}"
    calm, cancelling = (models.from_text(tmp_path / f"{c}.onnx", graph % c) for c in (1, 300))
    assert check(tmp_path, calm, *nudge, "--cases=2")[0] == 1
    code, summary, _ = check(tmp_path, cancelling, *nudge, "--cases=10")
    assert (code, summary["routes"]["onnx/faulty"]["agree"]) == (0, 10)


@pytest.mark.slow
def test_a_random_output_is_said_to_be_so_and_the_others_are_still_compared(tmp_path):
    graph = "g (float[4] x) => (float[4] y, float[4] z) {y = RandomNormalLike(x) z = Relu(x)}"
    model = models.from_text(tmp_path / "m.onnx", graph)
    code, summary, said = check(tmp_path, model, "--cases=10")
    assert (code, summary["random_outputs"], "RandomNormalLike" in said) == (0, ["y"], True)
    assert check(tmp_path, model, *with_fault(tmp_path, RELU_LEAKS), "--cases=3")[0] == 1


@pytest.mark.slow
def test_the_users_data_is_run_as_it_is(tmp_path):
    model = models.from_text(tmp_path / "m.onnx", "g (float[n] x) => (float[n] y) {y = Neg(x)}")
    data = np.arange(100, 174, dtype=np.float32).reshape(2, 37)
    np.savez(tmp_path / "real.npz", x=data)
    fault = with_fault(
        tmp_path, ("pass", f"results['y'] += feeds['x'].tolist() == {data[1].tolist()}")
    )
    assert check(tmp_path, model, *fault, "--cases=1")[0] == 0
    assert check(tmp_path, model, *fault, "--cases=1", "--inputs=real.npz")[0] == 1


def test_names_from_the_file_stay_text(tmp_path):
    name = HOSTILE.replace("\ud800", "").replace("\x00", "") + "'); import os; os.mkdir('ran') #"
    node = onnx.helper.make_node("Relu", [name], [name + "y"], name)
    ports = [[models.value(name + end, [name, 2])] for end in ("", "y")]
    model = models.saved(tmp_path / 'it\'s {a} "model".onnx', [node], *ports)
    fault = with_fault(tmp_path, RELU_LEAKS)
    _, summary, said = check(tmp_path, model, *fault, "--cases=2")
    assert "\x1b" not in said
    assert reproduced(tmp_path, summary["findings"][0], *fault[:2])[1].returncode == 1
    assert not (tmp_path / "ran").exists()
    assert "<img" not in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    "name", ["a\r\u2028\x0c\x85\nb", pytest.param("file", marks=pytest.mark.slow)]
)
def test_any_tensor_name_gives_an_entry_that_replays(tmp_path, name):
    node = onnx.helper.make_node("Relu", [name], [name + "y"])
    ports = [[models.value(name + end, [8])] for end in ("", "y")]
    model = models.saved(tmp_path / "m.onnx", [node], *ports)
    fault = with_fault(tmp_path, RELU_LEAKS)
    [finding] = check(tmp_path, model, *fault, "--cases=1")[1]["findings"]
    assert [*np.load(finding["files"][1])] == [name]
    model.unlink()
    assert replayed(tmp_path, *fault[:2])[0] == "expected_failure"


def test_anonymising_replaces_the_data_that_a_cut_holds_fixed(tmp_path):
    graph = "g (int64[20] ids) => (int64[20] y) {y = Neg(ids)}"
    model, ids = onnx.load(models.from_text(tmp_path / "m.onnx", graph)), np.arange(100, 120)
    case = single_call(Source(Format.ONNX), Interface((), (), {}), {"ids": ids}, ["y"])
    [fed] = next(all_feeds(anonymised(model, case, seed=0)[1])).values()
    assert fed.shape == ids.shape and (fed != ids).sum() > 10


@pytest.mark.slow
def test_a_model_that_noise_breaks_is_still_judged_for_gross_differences(tmp_path):
    graph = """g (float[4] x) => (float[1] y, float[4] z) <float[1] one = {1}, float big = {1e9}> {
        twice = Add(x, x) gap = Sub(twice, x) error = Sub(gap, x) scaled = Mul(error, big)
        index = Cast<to = 7>(scaled) found = Gather(one, index) y = ReduceSum(found) z = Relu(x)}"""
    model = models.from_text(tmp_path / "m.onnx", graph)
    fault = with_fault(tmp_path, ("pass", "results['z'] += 1"))
    code, summary, _ = check(tmp_path, model, *fault, "--cases=2")
    assert (code, "only gross differences" in summary["cautions"][0]) == (1, True)
