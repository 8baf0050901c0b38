"""Faults planted in a real runtime go all the way: caught, shrunk, stored, replayed, reproduced."""

import json
import sys
from pathlib import Path

import pytest

from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.fuzz.store.corpus import load_entry
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.blocks.recurrent import Cell
from tests.support import (
    ROOT,
    SOUND_ON_ORT,
    campaign,
    case_of,
    infer,
    interpreter,
    layer,
    planted,
    run_script,
    seqfuzz,
)

ON_ORT = [
    "--with=gru,bidirectional",
    "--routes=onnx/onnxruntime",
    SOUND_ON_ORT,
    "--seed=3",
    "--workers=1",
]
PLAINER = "--without=stacked,stateful,several_infers,padding,wide,long,bias,initial_state,clip"
PLAINER += ",feedforward,misuse,batched,half,dynamic_axes,fed_weights,sequence_only,state_only"


@pytest.mark.parametrize(
    ("fault", "verdict", "what"),
    [
        ("wrong", "mismatch", "returns wrong values"),
        ("dtype", "mismatch", "returns the wrong dtype"),
        ("error", "error", "raises RuntimeError"),
        ("crash", "crash", "crashes"),
        pytest.param("hang", "timeout", "hangs", marks=pytest.mark.slow),
        pytest.param("memory", "crash", "runs out of memory", marks=pytest.mark.slow),
    ],
)
@pytest.mark.long
def test_a_planted_fault_is_caught_shrunk_and_replayed(tmp_path, fault, verdict, what):
    python = planted(tmp_path, fault)
    limits = ["--memory-limit=300", *(["--timeout=0.3s"] if fault == "hang" else [])]
    # Each step of shrinking these two waits for a limit, so they start from plainer cases.
    plainer = [PLAINER] if fault in ("hang", "memory") else []
    code, summary = campaign(tmp_path, *ON_ORT, "--cases=3", "--python", python, *limits, *plainer)
    [finding] = summary["findings"]
    assert (code, finding["new"], finding["verdict"]) == (1, True, verdict)
    assert finding["title"] == f"onnxruntime {what} for a bidirectional GRU"
    counts = summary["routes"]["onnx/onnxruntime"]
    assert summary["cases"] == 3 and 1 <= finding["hits"] <= counts[verdict]

    entry = load_entry(Path(finding["path"]))
    [block] = entry.case.model.blocks
    assert (entry.case.model.input_shape, block.hidden_size) == ((1, 1, 1), 1)
    assert len(entry.case.script) == 1 and not entry.case.options
    assert entry.signature.diagnosis == ("output_scaled" if fault == "wrong" else "")

    replayed = seqfuzz("replay", finding["path"], "--json", "--python", python, *limits)
    assert replayed.returncode == 0
    assert json.loads(replayed.stdout)["counts"]["expected_failure"] == 1

    script = reproducer(entry)
    assert run_script(tmp_path, script, python).returncode != 0
    assert run_script(tmp_path, script).returncode == 0


def test_a_second_campaign_reports_it_as_known_and_a_fixed_one_as_back(tmp_path):
    arguments = [*ON_ORT, "--cases=3", "--python", planted(tmp_path, "wrong")]
    [first] = campaign(tmp_path, *arguments)[1]["findings"]
    path = Path(first["path"])
    stored = path.read_text()

    code, summary = campaign(tmp_path, *arguments, "--seed=4")
    assert (code, [(f["id"], f["new"]) for f in summary["findings"]]) == (0, [(first["id"], False)])
    assert list((tmp_path / "corpus").rglob("*.*")) == [path] and path.read_text() == stored

    path.write_text(json.dumps(json.loads(stored) | {"status": "fixed"}))
    code, summary = campaign(tmp_path, *arguments)
    assert (code, summary["findings"][0]["new"]) == (1, True)


def test_a_state_leak_keeps_the_earlier_case_that_it_needs(tmp_path):
    python = planted(tmp_path, "leak")
    plain, clipped = (case_of([layer(Cell.LSTM, clip=c)], infer(1, 2)) for c in (None, 1.0))
    victim = case_of([layer(Cell.GRU)], infer(1, 2))
    where = Target(ROUTES["onnx/onnxruntime"])
    with Runner(WorkerSettings(str(python))) as runner:
        *_, outcome = (runner.check(case, where) for case in (plain, plain, clipped, victim))
        investigator = Investigator(runner, where, None, [where.route], {}, lambda: False)
        confirmed = investigator.confirm(Failure(victim, outcome, runner.history(where)))
        entry = investigator.write_up(confirmed)
    [earlier] = entry.history
    assert (earlier.model.blocks[0].clip, earlier.model.input_shape) == (1.0, (1, 1, 1))
    assert run_script(tmp_path, reproducer(entry), python).returncode == 1
    assert run_script(tmp_path, reproducer(entry)).returncode == 0


@pytest.mark.slow
@pytest.mark.long
def test_a_bug_that_words_its_error_anew_once_it_was_hit_is_one_entry_without_history(tmp_path):
    arguments = [*ON_ORT, "--cases=6", "--python", planted(tmp_path, "reworded")]
    [first] = campaign(tmp_path, *arguments)[1]["findings"]
    assert not load_entry(Path(first["path"])).history

    code, summary = campaign(tmp_path, *arguments, "--seed=4")
    assert (code, [f["id"] for f in summary["findings"]]) == (0, [first["id"]])
    assert summary["findings"][0]["hits"] > 1 and not summary["unconfirmed"]


def test_an_error_in_our_own_program_fails_the_run_and_is_no_finding(tmp_path):
    code, summary = campaign(tmp_path, *ON_ORT, "--cases=3", "--python", planted(tmp_path, "glue"))
    assert (code, summary["findings"], summary["cases"]) == (3, [], 0)
    assert "TypeError" in summary["harness_faults"][0]
    assert len(list((tmp_path / "run/faults").glob("*.json"))) == 3


@pytest.mark.parametrize(
    ("fault", "features", "needs"),
    [
        pytest.param(
            "padding_is_masked_by_multiplying",
            "nan_padding",
            "NaN in the padding",
            marks=pytest.mark.slow,
        ),
        ("output_buffers_are_reused", "convolution,results_kept", "its results read again"),
    ],
)
@pytest.mark.long
def test_what_only_a_metamorphic_oracle_sees_goes_all_the_way(tmp_path, fault, features, needs):
    python = interpreter(tmp_path / "python", PLANT=fault, PYTHONPATH=ROOT / "benchmarks/planted")
    plain = "--without=activations,half,inferred_size,mixed,stacked,state_only,fused_convolution"
    narrow = ["--routes=onnx/onnxruntime", f"--with={features},several_infers", plain]
    _, summary = campaign(
        tmp_path, *narrow, "--cases=4", "--seed=1", "--workers=1", "--python", python
    )
    [finding] = summary["findings"]
    assert (
        finding["title"].startswith("onnxruntime disagrees with itself")
        and needs in finding["title"]
    )
    assert seqfuzz("replay", finding["path"], "--python", python).returncode == 0
    script = reproducer(load_entry(Path(finding["path"])))
    assert [run_script(tmp_path, script, p).returncode for p in (python, sys.executable)] == [1, 0]
