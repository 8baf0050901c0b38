"""In `seqfuzz check`, no fault of a model hides behind another."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests import models
from tests.checking import check, needs, reproduced, with_fault
from tests.support import ROOT

CHAIN = "g (float[8] x) => (float[8] y) {a = Relu(x) b = Tanh(a) c = Relu(b) y = Neg(c)}"
ONE_NODE = "g (float[batch, time] x) => (float[batch, time] y) {y = Exp(x)}"
# Two faults of Exp, which need several rows and several steps.
ROWS = "results['y'][1:, 0] += 1"
STEPS = "results['y'][0, 2:] += 1"


def on_y(*faults):
    return "pass", f"if 'y' in results: {'; '.join(faults)}"


def triage(finding, **fields):
    path = Path(finding["path"])
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.slow
@pytest.mark.long
def test_a_fault_at_an_early_node_does_not_hide_one_downstream(tmp_path):
    swaps = 'node.op_type = {"Relu": "Softplus", "Tanh": "Sigmoid"}.get(node.op_type, node.op_type)'
    model, fault = models.from_text(tmp_path / "m.onnx", CHAIN), with_fault(tmp_path, swaps)
    code, summary, _ = check(tmp_path, model, *fault, "--cases=1")
    first, second = summary["findings"]
    assert (code, first["nodes"], second["nodes"]) == (1, ["Relu 'a'", "Relu 'c'"], ["Tanh 'b'"])
    done = reproduced(tmp_path, second, *fault[:2])[1]
    assert (done.returncode, "AssertionError" in done.stderr) == (1, True)


@pytest.mark.slow
def test_a_fault_that_a_setting_causes_does_not_hide_another_of_its_node(tmp_path):
    graph = "g (float[batch, 4] x) => (float[batch, 4] y) {y = Elu<alpha = 0.5>(x)}"
    model = models.from_text(tmp_path / "m.onnx", graph)
    fault = with_fault(tmp_path, ('node.ClearField("attribute")', on_y(ROWS)[1]))
    summary = check(tmp_path, model, *fault, "--cases=1")[1]
    assert needs(summary).keys() == {("Elu 'y'", "alpha"), ("Elu 'y'", "several rows")}


@pytest.mark.slow
@pytest.mark.long
def test_two_faults_of_one_node_keep_two_ids_and_are_triaged_apart(tmp_path):
    model = models.from_text(tmp_path / "m.onnx", ONE_NODE)
    fault = with_fault(tmp_path, on_y(ROWS, STEPS))
    summary = check(tmp_path, model, *fault, "--cases=14")[1]
    ids = needs(summary)
    assert ids.keys() == {("Exp 'y'", "several rows"), ("Exp 'y'", "several steps")}
    hits, presumed = (sum(f[key] for f in summary["findings"]) for key in ("hits", "presumed"))
    assert 0 < presumed < hits == summary["routes"]["onnx/faulty"]["mismatch"]
    ignored, fixed = summary["findings"]
    triage(ignored, status="ignored", reason="never deployed so")
    triage(fixed, status="fixed")
    code, summary, _ = check(tmp_path, model, *fault, "--cases=10", "--seed=2")
    assert (code, needs(summary)) == (1, ids)
    assert [f["id"] for f in summary["findings"] if f["new"]] == [fixed["id"]]


@pytest.mark.slow
def test_an_entry_of_the_first_release_stands_for_its_own_fault_alone(tmp_path):
    """It holds the fault that needs several rows, under an id that the other would have too."""
    shutil.copytree(ROOT / "tests/golden/check-0.1.0", tmp_path, dirs_exist_ok=True)
    [path] = (tmp_path / "corpus").rglob("*.json")
    np.savez(tmp_path / "one_row.npz", x=np.ones((1, 3)))
    fault = with_fault(tmp_path, on_y(ROWS, STEPS))
    code, summary, _ = check(tmp_path, "m.onnx", *fault, "--cases=1", "--inputs=one_row.npz")
    assert (code, [f["path"] == str(path) for f in summary["findings"]]) == (1, [False])
    code, summary, _ = check(tmp_path, "m.onnx", *fault, "--cases=1")
    [finding] = summary["findings"]
    assert (code, finding["path"], finding["status"]) == (0, str(path), "ignored")
