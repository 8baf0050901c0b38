"""Runtimes under their own defaults and under a user's settings, and the budgets that follow."""

import json

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.oracles.backends.plugin import BadPlugin, plugin_route
from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.reference.precision import Arithmetic, as_computed, precision_of
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.script import Infer, Trim
from seqfuzz.strategies.features import F
from tests.support import case_of, entry_of, in_process, infer, layer, on_routes, run_altered

SERVED = [F.STATEFUL, F.DYNAMIC_TIME, F.DYNAMIC_BATCH]
ROUNDING = [[F.U8_CACHE], [F.BFLOAT16_INFERENCE], [F.DEFAULT_PRECISION, F.DEFAULT_CACHE]]


def decoding(*options, beams=True, past=16):
    """A prompt, of which two positions are taken back, and one step."""
    random = np.random.default_rng(0)

    def values(*shape, scale=1):
        return DType.FLOAT32.round(random.standard_normal(shape) * scale)

    block = Attention(*(values(2, 32, 16, scale=0.25) for _ in range(3)))
    prompt, step = (
        Infer(values(n, 1, 16), beams=np.zeros(1) if beams else None) for n in (past + 2, 1)
    )
    return case_of([block], prompt, Trim(2), step, options=[*SERVED, *options])


@pytest.mark.parametrize("options", ROUNDING, ids=lambda options: "+".join(options))
@pytest.mark.parametrize("name", on_routes("openvino", "openvino-paged"))
def test_a_cache_that_is_off_by_one_position_is_caught(runner, target, name, options):
    case, where = decoding(*options), target(name)
    assert runner.check(case, where).verdict is Verdict.AGREE
    right, wrong = (":-2]", ":-1]") if name == "openvino" else ("trim(2)", "trim(1)")
    outcome = run_altered(runner, where, case, Device.CPU, right, wrong)
    assert (outcome.verdict, outcome.step) == (Verdict.MISMATCH, 2)


def test_a_cache_gets_a_wider_budget_only_where_it_is_really_rounded(runner, target):
    fused, plain = (
        runner.observe(decoding(F.DEFAULT_CACHE, beams=b), target("openvino"))
        for b in (True, False)
    )
    assert "cache precision: u8" in fused.outcome.details
    assert precision_of(fused.case).cache.bits == 8
    assert precision_of(plain.case) == precision_of(decoding())
    # Judged as float32, the very same results are wrong.
    assert compare(decoding(), fused.results, fused.present).verdict is Verdict.MISMATCH


def test_a_route_without_the_setting_keeps_its_own_budget(runner, target):
    seen = runner.observe(decoding(F.DEFAULT_PRECISION, F.U4_CACHE), target("onnx/onnxruntime"))
    assert (seen.outcome.verdict, precision_of(seen.case)) == (
        Verdict.AGREE,
        precision_of(decoding()),
    )


def test_a_quantised_cache_holds_equal_values_almost_exactly():
    """So a wrong scale shows even under u4, whose budget is wide on other values."""
    block = Attention(*np.ones((3, 1, 8, 1)))
    case = case_of([block], infer(2), options=[F.STATEFUL])
    in_u4 = as_computed(case, Arithmetic.of(["cache precision: u4"]))
    [exact] = Expectation(case, frozenset()).exact
    assert compare(in_u4, [{"y": np.float32(exact["y"] + 1e-4)}], dict).verdict is Verdict.AGREE
    assert compare(in_u4, [{"y": np.float32(exact["y"] + 0.01)}], dict).verdict is Verdict.MISMATCH


def test_a_users_setting_reaches_the_runtime_the_budget_and_the_reproducer(runner, target):
    case = attrs.evolve(decoding(), settings=("openvino:KV_CACHE_PRECISION=u8",))
    outcome = runner.check(case, target("openvino"))
    assert (outcome.verdict, "cache precision: u8" in outcome.details) == (Verdict.AGREE, True)
    assert '"KV_CACHE_PRECISION": "u8"' in reproducer(entry_of(route="openvino", case=case))


def campaign(folder, *settings):
    flags = [f"--setting={setting}" for setting in settings]
    places = ["--corpus", folder / "corpus", "--out", folder / "run"]
    small = ["--with=gru,float32", "--without=empty,activations,inferred_size,looped,misuse"]
    return in_process(
        "run",
        "--routes=onnx/onnxruntime",
        "--cases=2",
        "--seed=1",
        "--workers=1",
        "--json",
        *small,
        *places,
        *flags,
    )


def test_a_campaign_records_its_settings(tmp_path):
    done = campaign(tmp_path, " ONNXRuntime: graph_optimization_level = ORT_ENABLE_BASIC")
    wanted = ["onnxruntime:graph_optimization_level=ORT_ENABLE_BASIC"]
    assert (done.returncode, json.loads(done.stdout)["settings"]) == (0, wanted)
    assert json.loads((tmp_path / "run/drawing.json").read_text())["pinned"] == wanted


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["threads=4"], "must be openvino:NAME=VALUE or onnxruntime:NAME=VALUE"),
        (["onnxruntime:session.log=../x"], "without spaces or slashes"),
        (["onnxruntime:a.b=1", "onnxruntime:a.b=2"], "two values"),
        (["openvino:NUM_STREAMS=2"], "no route that can run takes"),
        (["onnxruntime:graph_optimization_level=MOST"], "refuses the setting"),
        (["onnxruntime:enable_nothing=1"], "knows no session option enable_nothing"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_any_case(tmp_path, settings, words):
    done = campaign(tmp_path, *settings)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


HALF_PLUGIN = """
import numpy as np, onnxruntime
NAME, FORMAT = "half", "onnx"
class Session:
    def __init__(self, path, device):
        self.loaded = onnxruntime.InferenceSession(path)
    def infer(self, feeds):
        results = zip(self.loaded.get_outputs(), self.loaded.run(None, feeds))
        return {port.name: x.astype(np.float16).astype(x.dtype) for port, x in results}
"""


def test_a_plugin_that_declares_a_lower_precision_is_judged_by_it(runner):
    case = case_of([layer(Cell.GRU)], infer(1, 2))
    for declared, verdict in (("", Verdict.MISMATCH), ('PRECISION = "float16"', Verdict.AGREE)):
        assert runner.check(case, Target(plugin_route(HALF_PLUGIN + declared))).verdict is verdict
    with pytest.raises(BadPlugin, match="Did you mean float16"):
        plugin_route(HALF_PLUGIN + 'PRECISION = "foat16"')


@pytest.mark.parametrize(("kept", "found"), [("f4", "f32"), ("f2", "f16")])
def test_a_providers_precision_is_measured(runner, target, kept, found):
    narrowed = f'''
real = on_provider
class Narrowed:
    def __init__(self, *given):
        self.loaded = real(*given)
    def run(self, names, feeds):
        return [y.astype("{kept}").astype("f4") for y in self.loaded.run(names, feeds)]
on_provider = Narrowed
seen = {{"found": precision_on("CPUExecutionProvider")}}
'''
    answer = runner.ask(target("onnx/onnxruntime"), narrowed)
    assert list(answer.results[0]["found"]) == [found], answer.message
