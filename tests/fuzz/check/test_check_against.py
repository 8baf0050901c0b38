"""`seqfuzz check ARTIFACT --against SOURCE`, and the relations that need no source."""

import json

import pytest

from tests import models, served_models
from tests.checking import agreeing, check, make, replayed, reproduced
from tests.support import folders, in_process, run_script, seqfuzz

slow = pytest.mark.slow
TOUR = "--cases=11"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("artifacts")
    models.decoder(folder / "source.onnx", places=100)
    make(folder, served_models.STATEFUL_IRS)
    return folder


def against(folder, made, name, *flags):
    return check(folder, made / f"{name}.xml", "--against", made / "source.onnx", *flags)


@pytest.mark.parametrize(
    "name", ["int8", pytest.param("healthy", marks=slow), pytest.param("float16", marks=slow)]
)
@pytest.mark.long
def test_a_healthy_artifact_passes_and_says_how_close_it_is(tmp_path, made, name):
    code, summary, said = against(tmp_path, made, name, TOUR)
    assert (code, summary["routes"]["openvino"]["agree"], summary["not_tested"]) == (0, 11, {})
    assert summary["matched"]["states"] == {"kept_keys": "past_key", "kept_values": "past_value"}
    assert summary["served"].keys() == {
        "left",
        "right",
        "reorder",
        "reset",
        "trim",
        "chunk",
        "long",
    }
    assert (summary["compression"] or {"kind": "healthy"})["kind"] == name
    close = summary["fidelity"]["openvino"]
    least, most = {"healthy": (0, 1e-9), "float16": (1e-9, 1e-5), "int8": (1e-6, 1e-2)}[name]
    assert least <= close["mean"] < most and close["top1"] > 0.9
    assert close["by_position"][-1]["up_to"] == 128
    assert summary["in_effect"]["openvino"]["precision"] == "f32"
    assert f"{name}.xml behaved as source.onnx in 11 cases" in said


@pytest.mark.parametrize(
    ("name", "needs", "evidence"),
    [
        ("unordered", "a past, a reorder and several rows", "state to diverge is kept_values"),
        pytest.param("int8_unordered", "a past, a reorder and several rows", "Call 1", marks=slow),
        pytest.param("zeroed", "", "kept_values, the source's past_value", marks=slow),
        pytest.param("int8_zeroed", "", "Call 0", marks=slow),
        pytest.param("unmasked", "padding", "Call", marks=slow),
        pytest.param("short", "a long stream", "72 positions into", marks=slow),
    ],
)
@pytest.mark.long
def test_a_mistake_is_found_with_what_it_needs(tmp_path, made, name, needs, evidence):
    code, summary, said = against(
        tmp_path, made, name, "--cases=3" if name == "unordered" else TOUR
    )
    finding = summary["findings"][0]
    assert (code, finding["stage"]) == (1, "artifact")
    assert needs in finding["title"].partition(", with ")[2] and evidence in said
    done = reproduced(tmp_path, finding)[1]
    assert (done.returncode, "AssertionError" in done.stderr) == (1, True)
    assert "source.onnx" in in_process("show", finding["path"]).stdout
    replay = seqfuzz("replay", finding["path"], "--json", cwd=tmp_path)
    assert json.loads(replay.stdout)["entries"][0]["result"] == "expected_failure"


@slow
def test_a_reproducer_passes_once_the_compressed_artifact_is_mended(tmp_path, made):
    finding = against(tmp_path, made, "int8_unordered", "--cases=3")[1]["findings"][0]
    script = reproduced(tmp_path, finding)[0].replace("int8_unordered.xml", "int8.xml")
    assert run_script(tmp_path, script).returncode == 0


@slow
@pytest.mark.parametrize(
    ("name", "relation"), [("unmasked", "padding"), ("unordered", "reordered")]
)
@pytest.mark.long
def test_two_mistakes_need_no_source(tmp_path, made, name, relation):
    code, summary, _ = check(tmp_path, made / f"{name}.xml", TOUR)
    assert (code, {tuple(f["features"]) for f in summary["findings"]}) == (1, {(relation,)})


@slow
def test_a_model_that_met_only_itself_is_said_to(tmp_path, made):
    code, summary, said = check(tmp_path, made / "zeroed.xml", "--cases=3")
    assert (code, "agreement between routes" in summary["not_tested"]) == (3, True)
    page = (tmp_path / "run/report.html").read_text()
    assert "met only itself" in said and "met only itself" in page and "all agreed" not in page


@slow
def test_the_users_settings_are_applied_and_stated(tmp_path, made):
    pinned = "openvino:INFERENCE_PRECISION_HINT=f32"
    summary = against(tmp_path, made, "healthy", "--cases=2", "--setting", pinned)[1]
    assert summary["settings"] == [pinned]
    assert summary["in_effect"]["openvino-default"]["precision"] == "f32"
    assert summary["fidelity"]["openvino-default"]["mean"] < 1e-9


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--match=logit=logits"], "Did you mean logits"),
        (["--match=input_ids=none"], "input_ids (int64"),
        (["--anonymise"], "Leave out --against"),
        (["--setting=onnxruntime:intra_op_num_threads=2"], "no route that takes it"),
    ],
)
@slow
def test_what_cannot_be_matched_is_refused(tmp_path, made, flags, words):
    both = (made / "healthy.xml", "--against", made / "source.onnx")
    done = seqfuzz("check", *both, *folders(tmp_path), *flags)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.route("torch/jit-trace")
@pytest.mark.long
def test_a_torchscript_source_is_matched_by_order_and_runs_again_only_when_named(tmp_path, target):
    target("torch")
    make(
        tmp_path,
        """import torch
cell, example = torch.nn.GRUCell(4, 8), (torch.ones(2, 4), torch.ones(2, 8))
torch.jit.trace(cell, example).save("cell.pt")
ports = dict(input_names=["sound", "state"], output_names=["stateN"], dynamo=False)
torch.onnx.export(cell, example, "right.onnx", **ports)
cell.bias_hh.data[-1] += 0.01
torch.onnx.export(cell, example, "wrong.onnx", **ports)""",
    )
    code, summary, _ = check(tmp_path, "right.onnx", "--against=cell.pt", "--cases=4")
    assert (code, agreeing(summary)) == (0, {"source", "onnx/onnxruntime"})
    assert check(tmp_path, "wrong.onnx", "--against=cell.pt", "--cases=1")[0] == 1
    assert replayed(tmp_path)[0] == "skipped"
    assert replayed(tmp_path, "--model=cell.pt")[0] == "expected_failure"


@pytest.mark.route("torch/jit-script")
@pytest.mark.long
def test_a_state_that_the_artifact_keeps_inside_reaches_the_sources_optional_argument(
    tmp_path, target
):
    target("torch")
    make(
        tmp_path,
        """import openvino as ov, openvino.passes, torch
cell, example = torch.nn.GRUCell(4, 8), (torch.ones(1, 4), torch.ones(1, 8))
class Step(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = cell
    def forward(self, x: torch.Tensor, hx: torch.Tensor | None = None):
        h = self.cell(x, hx)
        return h.sum(1, keepdim=True), h
torch.jit.script(Step()).save("step.pt")
ports = dict(input_names=["x", "old"], output_names=["y", "new"], dynamo=False)
torch.onnx.export(Step(), example, "step.onnx", **ports)
model, passes = ov.Core().read_model("step.onnx"), ov.passes.Manager()
passes.register_pass(ov.passes.MakeStateful({"old": "new"}))
passes.run_passes(model)
ov.save_model(model, "step.xml", compress_to_fp16=False)""",
    )
    code, summary, _ = check(tmp_path, "step.xml", "--against=step.pt", "--cases=4")
    assert (code, len(summary["matched"]["states"])) == (0, 1)


@pytest.mark.long
@pytest.mark.route("torch/jit-trace")
def test_float16_weights_pass_in_a_filter_that_cancels_most_of_its_input(tmp_path, target):
    target("torch")
    make(
        tmp_path,
        """import openvino as ov, torch
torch.manual_seed(0)
taps, example = torch.nn.Conv1d(1, 4, 64, bias=False), (torch.ones(1, 1, 70),)
taps.weight.data -= taps.weight.data.mean(-1, keepdim=True)
torch.jit.trace(taps, example).save("taps.pt")
torch.onnx.export(taps, example, "taps.onnx", input_names=["x"], dynamo=False)
ov.save_model(ov.Core().read_model("taps.onnx"), "taps.xml", compress_to_fp16=True)""",
    )
    flags = ("--against=taps.pt", "--range=x=99..101", "--cases=4")
    code, summary, _ = check(tmp_path, "taps.xml", *flags)
    assert (code, summary["routes"]["openvino"]["agree"]) == (0, 4)
