import importlib.metadata
import json
import os
from xml.etree import ElementTree

import attrs
import pytest
from markdown_it import MarkdownIt

from seqfuzz.fuzz.replay import rerun
from seqfuzz.fuzz.replay.rerun import Result, decide
from seqfuzz.fuzz.store.corpus import BUNDLED, Index, load_entry
from seqfuzz.fuzz.store.documents import write_document
from seqfuzz.fuzz.store.entry import Bisection, Diagnosis, Status, this_hardware
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.user_model.interface import Format, Source
from tests import models
from tests.support import (
    HOSTILE,
    ROOT,
    entry_of,
    in_process,
    interpreter,
    planted,
    seqfuzz,
    store,
    wrong_entry,
)

SAME, OTHER, AGREES = (Outcome(v) for v in (Verdict.CRASH, Verdict.TIMEOUT, Verdict.AGREE))
HERE = this_hardware(None)
RECORDED = ({"onnxruntime": "0.1"}, HERE)
NEWER = ({"onnxruntime": "0.2"}, HERE)
OTHER_CPU = ({"onnxruntime": "0.1"}, attrs.evolve(HERE, cpu_features="other"))


def fixed_in(version):
    releases = Bisection("0.1", "0.1", first_fixed=version)
    return {"status": Status.FIXED, "releases": {"onnxruntime": releases}}


@pytest.mark.parametrize(
    ("changes", "outcome", "where", "result"),
    [
        ({"status": Status.NEW}, SAME, RECORDED, Result.EXPECTED_FAILURE),
        ({}, SAME, NEWER, Result.EXPECTED_FAILURE),
        ({}, OTHER, NEWER, Result.FAILED),
        ({}, AGREES, RECORDED, Result.FAILED),
        ({"flaky": True}, AGREES, RECORDED, Result.PASSED),
        ({}, OTHER, RECORDED, Result.FAILED),
        ({"flaky": True}, OTHER, OTHER_CPU, Result.EXPECTED_FAILURE),
        ({"uninitialised": True}, OTHER, RECORDED, Result.EXPECTED_FAILURE),
        ({"flaky": True}, OTHER, NEWER, Result.FAILED),
        ({}, AGREES, NEWER, Result.POSSIBLY_FIXED),
        ({}, AGREES, OTHER_CPU, Result.POSSIBLY_FIXED),
        ({}, Outcome(Verdict.INCONCLUSIVE), NEWER, Result.FAILED),
        ({"status": Status.FIXED}, AGREES, NEWER, Result.PASSED),
        ({"status": Status.FIXED}, SAME, NEWER, Result.FAILED),
        ({"status": Status.FIXED}, SAME, RECORDED, Result.FAILED),
        (fixed_in(""), SAME, RECORDED, Result.FAILED),
        (fixed_in("0.2"), SAME, RECORDED, Result.EXPECTED_FAILURE),
        ({"status": Status.FIXED}, OTHER, RECORDED, Result.FAILED),
        (fixed_in("0.3"), SAME, NEWER, Result.EXPECTED_FAILURE),
        (fixed_in("0.2"), SAME, NEWER, Result.FAILED),
        ({"status": Status.IGNORED}, OTHER, RECORDED, Result.IGNORED),
        ({"status": Status.DUPLICATE}, SAME, NEWER, Result.EXPECTED_FAILURE),
        ({"status": Status.DUPLICATE}, OTHER, NEWER, Result.FAILED),
    ],
)
def test_the_replay_table(changes, outcome, where, result):
    assert decide(entry_of(**changes), outcome, *where)[0] is result


@pytest.mark.parametrize(
    ("outcomes", "result"),
    [
        ([AGREES, OTHER, SAME], Result.EXPECTED_FAILURE),
        ([AGREES, OTHER, AGREES], Result.FAILED),
        ([AGREES, AGREES, AGREES], Result.POSSIBLY_FIXED),
    ],
)
def test_an_open_entry_gets_three_tries_to_fail_as_recorded(runner, monkeypatch, outcomes, result):
    reruns = (rerun.Rerun(outcome, NEWER[0], None) for outcome in outcomes)
    monkeypatch.setattr(rerun, "run_again", lambda *_: next(reruns))
    assert rerun.Replayer(None).replay(runner, ROOT, entry_of()).result is result


def test_a_fixed_bug_that_is_back_under_its_recorded_version_fails_the_replay(tmp_path):
    versions = {"onnxruntime": importlib.metadata.version("onnxruntime")}
    path = store(tmp_path, wrong_entry(status=Status.FIXED, versions=versions))
    done = in_process("replay", path, "--python", planted(tmp_path, "wrong"))
    assert done.returncode == 1 and "a fixed bug is back" in done.stdout


def test_each_shipped_fixed_bug_is_excused_on_the_release_that_it_was_recorded_on():
    stored = Index(BUNDLED).fields.items()
    fixed = [load_entry(path) for path, fields in stored if fields["status"] == "fixed"]
    assert fixed and all(entry.predates_fix(entry.versions) for entry in fixed)


def test_a_misspelt_route_fails_and_the_summary_ends_with_what_was_not_tested(tmp_path):
    store(tmp_path, entry_of(), entry_of(id="card", gpu_only=True))
    flags = [tmp_path, "--device=cpu", "--workers=1"]
    done = in_process("replay", *flags)
    assert done.returncode == 0
    assert done.stdout.endswith("Not tested:\n  1 entry (card): it fails only on a GPU\n")
    store(tmp_path, entry_of(id="typo", route="onnx/onnxruntim"))
    done = in_process("replay", *flags, "--json")
    [line] = (line for line in json.loads(done.stdout)["not_tested"] if "(typo)" in line)
    assert done.returncode == 1 and "no route onnx/onnxruntim;" in line
    assert line.endswith("Did you mean onnx/onnxruntime?")


@pytest.mark.parametrize(("is_there", "cause"), [(False, "is not here"), (True, "has changed")])
def test_an_entry_whose_model_is_gone_or_changed_fails(tmp_path, is_there, cause):
    model = models.layered(tmp_path / "m.onnx")
    entry = load_entry(min(ROOT.glob("tests/golden/check-0.1.0/**/*.json")))
    source = Source(Format.ONNX, str(model if is_there else tmp_path / "gone.onnx"), "0" * 64)
    entry = attrs.evolve(entry, status=Status.OPEN, case=attrs.evolve(entry.case, source=source))
    done = in_process("replay", store(tmp_path, entry))
    assert done.returncode == 1 and f".onnx {cause}" in done.stdout.splitlines()[-1]


def test_a_damaged_entry_hides_no_other_and_text_stays_text(tmp_path):
    title = '[red]<b>&"\x1b[2J\x00'
    write_document(tmp_path / "good.json", entry_of(title=title))
    write_document(tmp_path / "gpu.json", entry_of(gpu_only=True))
    (tmp_path / "bad.json").write_text('{"format": 1, "id')
    junit = tmp_path / "reports/junit.xml"
    done = seqfuzz("replay", tmp_path, "--device=cpu", "--json", "--junit", junit)
    assert done.returncode == 2
    assert "bad.json: not valid JSON" in done.stderr
    assert "[red]<b>" in done.stderr and "\x1b" not in done.stderr
    results = [entry["result"] for entry in json.loads(done.stdout)["entries"]]
    assert results == ["possibly_fixed", "skipped"]
    [suite] = ElementTree.parse(junit).getroot()
    assert [suite.get(key) for key in ("tests", "errors", "skipped")] == ["3", "1", "1"]
    assert '<b>&"' in suite[0].get("name")


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("output_zero", Result.EXPECTED_FAILURE),
        ("update_gate_inverted", Result.FAILED),
        ("from_a_later_seqfuzz", Result.EXPECTED_FAILURE),
    ],
)
def test_other_wrong_values_than_the_diagnosis_gives_are_another_failure(name, result):
    entry = wrong_entry(diagnosis=Diagnosis(name, "", 3))
    assert decide(entry, entry.failure, *RECORDED)[0] is result


def test_strict_fails_on_an_untriaged_entry_and_the_summary_says_so_as_text(tmp_path):
    corpus, summary = tmp_path / "corpus", tmp_path / "summary.md"
    ignored = entry_of(id="b", status=Status.IGNORED, reason=HOSTILE)
    store(corpus, entry_of(status=Status.NEW, title=HOSTILE), ignored, entry_of(id="c"))
    summary.write_text("From an earlier step\n\n")
    assert in_process("replay", corpus, "--workers=1").returncode == 0
    flags = ["--strict", "--workers=2", "--json", "--summary", summary, "--junit", tmp_path / "x"]
    done = in_process("replay", corpus, *flags)
    results = {entry["id"]: entry["result"] for entry in json.loads(done.stdout)["entries"]}
    assert (done.returncode, results) == (
        1,
        {"0123abcd": "failed", "b": "ignored", "c": "possibly_fixed"},
    )
    assert "untriaged" in ElementTree.parse(tmp_path / "x").find(".//failure").get("message")

    page = ElementTree.fromstring(
        f"<x>{MarkdownIt().enable('table').render(summary.read_text())}</x>"
    )
    assert [page[0].text, page[1].text] == ["From an earlier step", "seqfuzz replay failed"]
    cells = page.findall(".//td")
    assert len(cells) == 3 * 4 and not any(map(len, cells))
    assert cells[2].text.startswith(HOSTILE[:60])


def test_a_report_goes_into_a_pipe_and_does_not_replace_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    in_process("replay", store(tmp_path, entry_of(gpu_only=True)), "--device=cpu", "--junit", pipe)
    assert pipe.is_fifo() and b"<testsuites>" in os.read(reader, 4096)
    os.close(reader)


def test_the_bundled_corpus_says_which_bugs_an_installation_has(tmp_path, monkeypatch):
    others = ("torch", "keras", "openvino", "tensorflow", "ai_edge_litert", "polygraphy")
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({others}))"
    )
    python = interpreter(tmp_path / "python", PYTHONPATH=tmp_path)
    monkeypatch.chdir(tmp_path)
    done = in_process("replay", "--bundled", "--json", "--python", python)
    bugs = {entry["id"]: entry["bug"] for entry in json.loads(done.stdout)["entries"]}
    assert len(bugs) == len(list(ROOT.glob("corpus/*/*.json")))
    assert bugs["320f5f6e"] == "unknown" and "unknown" not in (bugs["709e13bf"], bugs["8aceb71b"])
    assert f"Your runtimes have {list(bugs.values()).count('present')} of" in done.stderr
