import re

import attrs
import pytest
from markdown_it import MarkdownIt

from seqfuzz.fuzz.report import draft as drafts
from seqfuzz.fuzz.report.trackers import tracker_of
from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.backends.routes import BUILT_IN
from tests.support import ROOT, in_process, store

ENTRIES = {entry.id: entry for entry in load_corpus([ROOT / "corpus"]).entries.values()}


@pytest.fixture
def prose(monkeypatch):
    monkeypatch.setattr(drafts, "reproducer", lambda *_, **__: "")
    return drafts.draft


def test_a_draft_has_its_trackers_fields_the_reproducer_and_each_value_once():
    entry, done = ENTRIES["320f5f6e"], in_process("draft", "320f5f6e", "--bundled")
    tokens = MarkdownIt().parse(done.stdout)
    headings = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    assert headings[:3] == [entry.title, "OpenVINO Version", "Operating System"]
    script, outcome = (token.content for token in tokens if token.type == "fence")
    assert script == reproducer(entry, with_heading=False)
    assert outcome.splitlines()[1:] == ["expected  0.4175506", "actual    0.3696064"]
    assert done.stdout.count("0.3696064") == 1
    assert "expected result on ONNX Runtime" in done.stdout and "LSTM-14" in done.stdout
    assert "github.com/openvinotoolkit/openvino/issues" in done.stderr


def test_no_draft_names_a_route_or_another_entry(prose):
    routes = [route.name for route in BUILT_IN if "/" in route.name]
    ours = re.compile("|".join(rf"(?<![\w/]){re.escape(name)}\b" for name in [*routes, *ENTRIES]))
    for entry in ENTRIES.values():
        if entry.status is Status.OPEN:
            assert not ours.findall(prose(entry)), entry.id


def test_a_title_that_seqfuzz_made_up_names_the_runtime_as_its_makers_do(prose):
    entry = ENTRIES["709e13bf"]
    untriaged = attrs.evolve(entry, title=entry.signature.title, note="", spec="")
    assert prose(untriaged).startswith("# ONNX Runtime returns wrong values for ")


def test_the_draft_of_an_unfinished_entry_is_not_called_ready(tmp_path):
    store(tmp_path, attrs.evolve(ENTRIES["709e13bf"], shrunk=False))
    said = in_process("draft", "709e", "--corpus", tmp_path).stderr
    assert "seqfuzz reduce 709e13bf" in said and "github" not in said


def test_every_stage_has_a_tracker():
    assert all(tracker_of(stage, route.name) for route in BUILT_IN for stage in route.blamable)
