import json
from xml.etree import ElementTree

import attrs
import pytest

from seqfuzz.fuzz.documents import write_document
from seqfuzz.fuzz.entry import Status, this_hardware
from seqfuzz.fuzz.replay import Result, decide
from seqfuzz.oracles.verdict import Outcome, Verdict
from tests.support import entry_of, seqfuzz

SAME, OTHER, AGREES = (Outcome(v) for v in (Verdict.CRASH, Verdict.TIMEOUT, Verdict.AGREE))
HERE = this_hardware(None)
RECORDED = ({"onnxruntime": "0.1"}, HERE)
NEWER = ({"onnxruntime": "0.2"}, HERE)
OTHER_CPU = ({"onnxruntime": "0.1"}, attrs.evolve(HERE, cpu_features="other"))


@pytest.mark.parametrize(
    ("changes", "outcome", "where", "result"),
    [
        ({"status": Status.NEW}, SAME, RECORDED, Result.EXPECTED_FAILURE),
        ({}, SAME, NEWER, Result.EXPECTED_FAILURE),
        ({}, OTHER, NEWER, Result.FAILED),
        ({}, AGREES, RECORDED, Result.FAILED),
        ({"flaky": True}, AGREES, RECORDED, Result.PASSED),
        ({}, AGREES, NEWER, Result.POSSIBLY_FIXED),
        ({}, AGREES, OTHER_CPU, Result.POSSIBLY_FIXED),
        ({}, Outcome(Verdict.INCONCLUSIVE), NEWER, Result.FAILED),
        ({"status": Status.FIXED}, AGREES, NEWER, Result.PASSED),
        ({"status": Status.FIXED}, SAME, NEWER, Result.FAILED),
        ({"status": Status.FIXED}, SAME, RECORDED, Result.EXPECTED_FAILURE),
        ({"status": Status.FIXED}, OTHER, RECORDED, Result.FAILED),
    ],
)
def test_the_replay_table(changes, outcome, where, result):
    assert decide(entry_of(**changes), outcome, *where)[0] is result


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
