"""list, show, mark, draft, triage and reduce, as a maintainer uses them."""

import ast
import json
import os
import pty
import select
import subprocess
import sys
import termios

import attrs
import pytest
from markdown_it import MarkdownIt

from seqfuzz.fuzz.store.corpus import Index, find_entry, load_corpus, load_entry
from seqfuzz.fuzz.store.entry import Diagnosis, Status
from seqfuzz.fuzz.triage.lookalikes import alike
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import closure
from tests.support import (
    HOSTILE,
    ROOT,
    SEQFUZZ,
    case_of,
    entry_of,
    in_process,
    infer,
    layer,
    ones,
    planted,
    store,
    wait_until,
    wrong_entry,
)

SWAPPED = Diagnosis("halves_swapped", "The halves are swapped.", 4)


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    error = Outcome(Verdict.ERROR, step=0, message="ValueError: no")
    store(
        tmp_path / "corpus",
        entry_of(id="aa01", failure=error, status=Status.NEW, stage="openvino"),
        entry_of(id="aa02", device=Device.GPU, gpu_only=True, features=closure([F.PEEPHOLES])),
        wrong_entry(id="cc01", diagnosis=SWAPPED),
        wrong_entry(id="dd01", diagnosis=SWAPPED, status=Status.NEW),
    )
    return tmp_path / "corpus"


def listed(*filters):
    return [line.split()[0] for line in in_process("list", *filters).stdout.splitlines()]


def test_the_list_has_the_worst_first_and_filters(corpus):
    assert listed() == ["dd01", "cc01", "aa02", "aa01"]
    assert listed("--status=NEW") == ["dd01", "aa01"]
    assert listed("--status=new", "--stage=onnx*") == ["dd01"]
    assert listed("--device=gpu") == listed("--feature=lstm") == ["aa02"]
    assert listed("--device=cpu", "--feature=gru,backward") == ["dd01", "cc01"]
    assert listed("--stage=torch") == []
    as_json = json.loads(in_process("list", "--json", "--status=open").stdout)
    assert [(f["id"], f["kind"]) for f in as_json["findings"]] == [
        ("cc01", "values"),
        ("aa02", "crash"),
    ]
    assert as_json["counts"]["new"] == 2


def test_what_a_shipped_model_can_hit_comes_before_any_corner_case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(
        tmp_path / "corpus",
        wrong_entry(id="aa01", stage="reference"),
        wrong_entry(id="aa02", stage="caffe2"),
        wrong_entry(id="aa03", features=closure([F.ZERO_TIME])),
        entry_of(id="bb01", features=closure([F.LSTM])),
        wrong_entry(id="cc01", features=closure([F.U4_CACHE])),
        wrong_entry(id="cc02", features=closure([F.DEFAULT_CACHE])),
    )
    assert listed() == ["cc02", "cc01", "bb01", "aa02", "aa03", "aa01"]
    assert "3 new or open bugs can hit a shipped model, beside 3" in in_process("list").stderr
    assert "A corner case: it needs an empty axis." in in_process("show", "aa03").stdout


def test_show_answers_each_question(corpus):
    shown = " ".join(in_process("show", "D").stdout.split())
    for part in (
        "GRU(1 unit, bidirectional); every weight is 1",
        "0: infer x = [1]",
        "at step 0: y[0, 0, 0, 0], and 1 more of 2",
        "expected 0.2048242, actual 0.3072363, budget ±1e-06",
        "The halves are swapped. Checked on 4 fresh inputs.",
        "Needs gru, bidirectional",
        "Fails on onnx/onnxruntime Agrees on torch",
        "onnxruntime 0.1, on CPU",
        "cc01 has the same stage and diagnosis",
    ):
        assert part in shown
    ambiguous = in_process("show", "aa")
    assert ambiguous.returncode == 2 and "aa01" in ambiguous.stderr and "aa02" in ambiguous.stderr


@pytest.mark.parametrize(
    ("duplicate", "hint"),
    [
        ("d19a54ba", ("867fc158", "needs only features that this case has")),
        ("5f56e8d8", ("602c5231", "has the same stage and error")),  # As its duplicates have.
    ],
)
def test_a_new_finding_names_the_bug_that_it_may_duplicate(duplicate, hint):
    index = Index(ROOT / "corpus")
    [entry] = index.copies(duplicate).values()
    found = attrs.evolve(entry, status=Status.NEW, duplicate_of="")
    assert next(iter(alike(found, index).items())) == hint
    assert not alike(attrs.evolve(found, status=Status.OPEN), index)


def test_every_real_entry_fits_on_a_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    for path in ROOT.glob("corpus/*/*.json"):
        assert len(in_process("show", path).stdout.splitlines()) <= 24, path


@pytest.mark.parametrize("command", [["list"], ["show", "320f"], ["draft", "320f"]], ids=str)
def test_reading_imports_no_runtime(command):
    timed = [sys.executable, "-X", "importtime", "-m", "seqfuzz", *command, "--bundled"]
    done = subprocess.run(timed, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {package for route in ROUTES.values() for package in route.packages}


def test_marks_are_stored_and_an_ignored_entry_stays_counted(corpus):
    link = "https://example.org/issues/1"
    in_process("mark", "aa01", "Ignored", "--reason=by design", "--upstream", link)
    entry = find_entry("aa01", corpus)[1]
    assert (entry.status, entry.reason, entry.upstream) == (Status.IGNORED, "by design", link)
    assert "1 ignored" in in_process("list", "--status=open").stderr

    in_process("mark", "aa01", "open", "--note=it is real")
    entry = find_entry("aa01", corpus)[1]
    assert (entry.status, entry.reason, entry.upstream, entry.note) == (
        "open",
        "",
        link,
        "it is real",
    )

    assert in_process("mark", "dd", "duplicate", "--of=cc").stdout == "dd01 is duplicate of cc01\n"
    assert (
        in_process("mark", "aa02", "duplicate", "--of=dd").stdout == "aa02 is duplicate of cc01\n"
    )
    assert "duplicate of itself" in in_process("mark", "cc", "duplicate", "--of=dd").stderr


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["ignored"], "needs a reason"),
        (["ignored", "--reason= "], "needs a reason"),
        (["duplicate"], "needs --of"),
        (["duplicate", "--of=cc"], "duplicate of itself"),
        (["duplicate", "--of=zz"], "no finding 'zz'"),
        (["open", "--of=dd"], "--of goes with"),
        (["open", "--upstream=javascript:alert(1)"], "starts with https://"),
    ],
)
def test_a_bad_mark_changes_nothing(corpus, arguments, problem):
    path = find_entry("cc", corpus)[0]
    before, done = path.read_text(), in_process("mark", "cc", *arguments)
    assert (done.returncode, problem in done.stderr, path.read_text()) == (2, True, before)


def test_text_stays_text_in_the_terminal_and_in_a_draft(tmp_path):
    failure = Outcome(Verdict.ERROR, step=0, message=HOSTILE, details=(HOSTILE,), during=HOSTILE)
    texts = dict.fromkeys(("title", "note", "reason", "via", "duplicate_of"), HOSTILE)
    diagnosis = Diagnosis(HOSTILE, HOSTILE, 3)
    store(
        tmp_path,
        entry_of(**texts, failure=failure, diagnosis=diagnosis, versions={HOSTILE: HOSTILE}),
    )
    for command in (["list"], ["show", "0"], ["draft", "0"], ["mark", "0", "open"]):
        shown = in_process(*command, "--corpus", tmp_path).stdout
        assert "</script>" in shown and shown.replace("\n", "").isprintable()

    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(
        in_process("draft", "0", "--corpus", tmp_path).stdout
    )
    inline = {child.type for token in tokens for child in token.children or ()}
    assert inline <= {"text", "text_special", "strong_open", "strong_close"}
    assert sum(token.type == "heading_open" for token in tokens) == 10
    _, script = (token.content for token in tokens if token.type == "fence")
    assert ast.parse(script)


class Terminal:
    def __init__(self, *arguments):
        self.ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen([*SEQFUZZ, *arguments], **streams)
        os.close(theirs)

    def expect(self, text):
        shown = bytearray()

        def arrived():
            if select.select([self.ours], [], [], 0)[0]:
                shown.extend(os.read(self.ours, 65536))
            return text.encode() in shown

        wait_until(arrived)
        return shown.decode()

    def press(self, key, then):
        # Keys that are typed before the terminal is raw are dropped.
        wait_until(lambda: not termios.tcgetattr(self.ours)[3] & termios.ICANON)
        return self.type(key, then)

    def type(self, text, then):
        os.write(self.ours, text.encode())
        return self.expect(then)


def test_triage_walks_through_the_new_findings_with_single_keys(corpus):
    terminal, keys = Terminal("triage"), "e[x]ecute"
    try:
        assert "dd01" in terminal.expect(keys)
        assert "Finding 2 of 2" in terminal.press("o", keys)
        assert find_entry("dd01", corpus)[1].status is Status.OPEN
        assert "Undone" in terminal.press("u", keys)
        assert find_entry("dd01", corpus)[1].status is Status.NEW
        terminal.press("l", "Upstream link")
        assert "starts with https://" in terminal.type("nonsense\n", keys)
        assert "import onnxruntime" in terminal.press("r", "go back")
        terminal.press(" ", keys)
        terminal.press("d", "Enter for cc01")
        assert "dd01 is duplicate of cc01" in terminal.type("\n", keys)
        terminal.press("i", "Why ignore it")
        terminal.type("by design\n", "4 entries: 2 open, 1 ignored, 1 duplicate")
        assert terminal.process.wait(60) == 0
    finally:
        terminal.process.kill()


def test_reduce_shrinks_further_and_keeps_what_people_wrote(tmp_path):
    corpus, python = tmp_path / "corpus", planted(tmp_path, "wrong")
    large = case_of([layer(Cell.GRU, backward=ones(Cell.GRU), clip=3.0)], infer(1, 2, 3))
    path = store(corpus, wrong_entry(case=large, note="mine", title="My title", routes={}))
    assert "does not fail here" in in_process("reduce", path).stderr

    assert "is now" in in_process("reduce", "fed", "--corpus", corpus, "--python", python).stdout
    entry = load_entry(path)
    assert (entry.id, entry.title, entry.note, entry.status) == (
        "fedc9876",
        "My title",
        "mine",
        "open",
    )
    assert (entry.case.model.input_shape, entry.case.model.blocks[0].clip) == ((1, 1, 1), None)
    assert list(load_corpus([corpus]).entries) == [path]

    stored = path.read_text()
    assert "stays as it is" in in_process("reduce", path, "--python", python).stdout
    assert path.read_text() == stored
