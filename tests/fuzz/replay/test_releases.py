"""bisect and diff. The releases are wheels made here, which wrap the real ONNX Runtime."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.replay.releases.bisect import choose_package, with_earlier
from seqfuzz.fuzz.replay.releases.search import edge
from seqfuzz.fuzz.store.corpus import load_corpus, load_entry
from seqfuzz.fuzz.store.entry import Bisection
from tests.support import ROOT, entry_of, in_process, planted, seqfuzz, store, wheel, wrong_entry

WRAPPER = """
import os, sys
sys.path.remove(os.path.dirname(os.path.dirname(__file__)))
del sys.modules["onnxruntime"]
import onnxruntime
onnxruntime.__version__ = {version!r}
if {bad}:
    os.environ["PLANT"] = "wrong"
    exec(open({plant!r}).read())
"""


@given(st.data(), st.integers(1, 60), st.booleans())
def test_the_search_finds_the_edge_around_releases_that_cannot_run(data, count, far_end_first):
    bad = data.draw(st.integers(1, count))
    broken = data.draw(st.sets(st.integers(1, 60), max_size=2))
    asked = []

    def is_bad(release):
        asked.append(release)
        return None if release in broken else release < bad

    working = [release for release in range(count) if release not in broken]
    expected = (
        max(r for r in working if r < bad),
        min((r for r in working if r >= bad), default=None),
    )
    assert edge(range(count), is_bad, far_end_first) == expected
    assert len(asked) == len(set(asked)) <= 16


def test_the_search_does_not_try_every_ancient_release():
    asked = []
    assert edge(range(100), lambda r: asked.append(r) or (r < 20 or None), False) == (19, None)
    assert len(asked) < 15


def test_a_narrower_search_does_not_lose_what_a_wider_one_found():
    wide = Bisection("2", "5", last_good="1", first_fixed="6")
    assert with_earlier(Bisection("3", "4"), wide) == wide
    assert with_earlier(Bisection("3", "4", "2"), wide) == Bisection("3", "5", "2", "6")
    assert with_earlier(Bisection("7", "8"), wide) == Bisection("7", "8")


def test_the_package_is_the_blamed_stages_and_never_one_that_an_entry_names():
    entry = entry_of(route="onnx/openvino", stage="openvino", versions={"evil": "1"})
    assert choose_package(entry, None).name == "openvino"
    assert choose_package(entry_of(), "ONNXRuntime_GPU").module == "onnxruntime"
    with pytest.raises(BadInput, match="uses onnx and openvino"):
        choose_package(entry, "evil")


@pytest.mark.slow
@pytest.mark.long
def test_bisect_names_both_ends_says_what_it_skipped_and_stores_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQFUZZ_ENVIRONMENTS", str(tmp_path / "environments"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    plant = str(ROOT / "tests/planted/sitecustomize.py")
    for version, bad in {"0.1": False, "0.3": True, "0.4": False}.items():
        wheel(
            tmp_path, "onnxruntime", WRAPPER.format(version=version, bad=bad, plant=plant), version
        )
    wheel(tmp_path, "onnxruntime", "", "0.2", requires="no-such-package")
    path = store(tmp_path / "corpus", wrong_entry(versions={"onnxruntime": "0.3"}))

    done = seqfuzz("bisect", path, "--package=onnxruntime", "--json")
    tried = {
        version: trial["result"] for version, trial in json.loads(done.stdout)["tried"].items()
    }
    assert tried == {"0.1": "good", "0.2": "skipped", "0.3": "bad", "0.4": "good"}
    assert "cannot be installed" in done.stderr and "no-such-package" in done.stderr
    assert "first bad in 0.3 (0.1 is good); first fixed in 0.4" in in_process("show", path).stdout
    assert load_entry(path).releases["onnxruntime"].skipped == ("0.2",)

    # It is kept, so its wheel is not needed again.
    wheel(tmp_path, "onnxruntime", "", "0.4", requires="no-such-package")
    again = seqfuzz("bisect", path, "--from=0.4")
    assert again.returncode == 2 and "nothing to bisect" in again.stderr and "good" in again.stdout


def diff(tmp_path, old, new):
    flags = ["--routes=onnx/onnxruntime", "--with=gru,bidirectional", "--cases=2", "--seed=3"]
    flags += ["--without=empty,activations,stacked,stateful,wide,long", "--workers=1", "--json"]
    done = seqfuzz("diff", "--python", old, "--python", new, *flags, cwd=tmp_path)
    return done, json.loads(done.stdout)


def test_diff_finds_a_regression_that_no_entry_knows(tmp_path):
    [known] = ROOT.glob("corpus/onnxruntime/*709e13bf.json")
    store(tmp_path / "corpus", load_entry(known))
    done, summary = diff(tmp_path, sys.executable, planted(tmp_path, "wrong"))
    [broke] = summary["broke"]
    assert (done.returncode, summary["fixed"], summary["cases"]) == (1, [], {"old": 2, "new": 2})
    assert broke["fuzzed"] and (tmp_path / broke["path"]).exists() and broke["title"] in done.stderr
    assert [entry["id"] for entry in summary["unchanged"]] == [load_entry(known).id]
    assert len(load_corpus([tmp_path / "corpus"]).entries) == 1


def test_diff_lists_a_fixed_entry_once(tmp_path):
    store(tmp_path / "corpus", wrong_entry())
    done, summary = diff(tmp_path, planted(tmp_path, "wrong"), sys.executable)
    assert (done.returncode, summary["broke"]) == (0, [])
    assert [(entry["id"], entry["fuzzed"]) for entry in summary["fixed"]] == [("fedc9876", False)]


def test_a_bug_on_both_sides_is_no_difference(tmp_path):
    done, summary = diff(tmp_path, *[planted(tmp_path, "wrong")] * 2)
    assert (done.returncode, summary["broke"], summary["fixed"]) == (0, [], [])
