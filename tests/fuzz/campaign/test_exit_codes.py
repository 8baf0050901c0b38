"""A campaign exits 0 only if it tested what was asked, and saw nothing that it cannot explain."""

import json

import pytest

from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.installation.inputs import parse_features
from seqfuzz.fuzz.store.entry import Bisection, Status
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from tests.models import faulty_plugin
from tests.support import (
    ROOT,
    SMALL,
    SOUND_ON_ORT,
    folders,
    interpreter,
    planted,
    seqfuzz,
    store,
    wrong_entry,
)

ON_ORT = ["--routes=onnx/onnxruntime", SOUND_ON_ORT, SMALL, "--seed=3", "--workers=1"]
BOTH_WAYS = [*ON_ORT, "--with=gru,bidirectional", "--cases=3"]


def run(folder, *flags):
    done = seqfuzz("run", "--json", *folders(folder), *flags)
    return done.returncode, json.loads(done.stdout), done.stderr


@pytest.mark.parametrize(
    ("releases", "code", "label"),
    [(None, 1, "back"), ({"onnxruntime": Bisection("0.1", "998", first_fixed="999")}, 0, "known")],
)
def test_a_fixed_bug_is_back_unless_the_release_is_older_than_its_fix(
    tmp_path, releases, code, label
):
    entry = wrong_entry(status=Status.FIXED, releases=releases)
    store(tmp_path / "corpus", entry)
    got, _, said = run(tmp_path, *BOTH_WAYS, "--python", planted(tmp_path, "wrong"))
    assert (got, f"{label:5} {entry.id}" in said) == (code, True)


def test_a_single_abort_fails_the_run_and_is_kept(tmp_path):
    planting = {"PLANT": "once", "PYTHONPATH": ROOT / "tests/planted", "MARKS": tmp_path}
    python = interpreter(tmp_path / "python", **planting)
    code, summary, said = run(tmp_path, *ON_ORT, "--cases=4", "--python", python)
    assert (code, summary["findings"], len(summary["unconfirmed"])) == (1, [], 1)
    assert "could not be confirmed" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "code", "cause"),
    [("--cases=1 --timeout=0.3s", 1, "hangs"), ("--duration=3s --timeout=1h", 3, "came to an end")],
)
def test_a_runtime_that_always_hangs_does_not_pass(tmp_path, limits, code, cause):
    flags = [*ON_ORT, "--with=gru,bidirectional", *limits.split()]
    got, _, said = run(tmp_path, *flags, "--python", planted(tmp_path, "hang"))
    assert (got, cause in said) == (code, True), said


@pytest.mark.parametrize(("other", "code"), [("torch/jit-trace", 3), ("torch/jit-trac*", 0)])
def test_a_route_without_a_verdict_fails_the_run_only_if_it_was_named(tmp_path, other, code):
    # The one case is ONNX Runtime's, with a clip, which torch does not have.
    unwanted = parse_features(SOUND_ON_ORT.removeprefix("--without="))
    source = CaseSource(ROUTES["onnx/onnxruntime"].scope(Device.CPU, frozenset(), unwanted))
    keys = ((seed, Job("onnx/onnxruntime", 0).key(seed)) for seed in range(1000))
    seed = next(seed for seed, key in keys if F.CLIP in features_of(source.draw(key)))
    flags = [f"--routes=onnx/onnxruntime,{other}", SOUND_ON_ORT, "--cases=1", f"--seed={seed}"]
    flags.append("--steer=none")
    got, summary, said = run(tmp_path, *flags)
    assert (got, "torch/jit-trace" in summary["not_tested"]) == (code, True)
    assert said.splitlines()[-1].strip().startswith("torch/jit-trace: ")


def test_a_route_that_refuses_a_fair_share_of_cases_fails_the_run(tmp_path):
    plugin = faulty_plugin(tmp_path, ("raise NotImplementedError", "pass"))
    flags = ["--routes=onnx/onnxruntim?,onnx/fault*", SOUND_ON_ORT, SMALL, "--seed=3"]
    code, summary, said = run(tmp_path, *flags, "--plugin", plugin, "--cases=50")
    assert (code, summary["routes"]["onnx/onnxruntime"]["agree"] > 0) == (3, True)
    assert "onnx/faulty: nothing was decided: it does not support" in said


def test_a_named_route_that_has_no_such_cases_is_refused(tmp_path):
    done = seqfuzz("run", *folders(tmp_path), "--routes=onnx/onnxruntime,torch", "--with=peepholes")
    assert (done.returncode, "torch" in done.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.long
def test_the_same_cases_raise_nothing_on_the_corpus_that_they_made(tmp_path):
    python = ["--python", planted(tmp_path, "reworded")]
    first = run(tmp_path, *BOTH_WAYS, *python)
    again = ["--repeat", tmp_path / "run", "--out", tmp_path / "again", "--workers=1", *python]
    assert (first[0], run(tmp_path, *again)[0]) == (1, 0)
