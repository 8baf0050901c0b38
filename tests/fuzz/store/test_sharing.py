"""Several writers of one corpus: campaigns, people, and git branches."""

import concurrent.futures
import subprocess

import attrs

from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.ledger import Findings
from seqfuzz.fuzz.store.corpus import load_corpus, load_entry, update_entry
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.verdict import Verdict
from tests.support import entry_of, in_process, planted, seqfuzz, store


def found(**changes):
    entry = entry_of(status=Status.NEW, **changes)
    return attrs.evolve(entry, title=entry.signature.title)


def test_two_real_campaigns_store_one_bug_once_and_both_report_it(tmp_path):
    python = planted(tmp_path, "crash")
    flags = ["--routes=onnx/onnxruntime", "--with=gru,bidirectional", "--cases=1", "--workers=1"]
    flags += [
        "--without=empty,activations,stacked,stateful,wide,long",
        "--seed=3",
        "--python",
        python,
    ]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: seqfuzz("run", *flags, cwd=tmp_path), range(2)))
    [entry] = load_corpus([tmp_path / "corpus"]).entries.values()
    assert all(entry.id in run.stdout for run in runs) and 1 in [run.returncode for run in runs]
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 2


def test_a_campaign_keeps_what_was_written_while_it_ran(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    first, second = (Findings(corpus) for _ in range(2))
    path = first.add(found())[0].path
    in_process("mark", path, "open", "--note=mine")

    assert not second.add(found())[1]
    assert [(finding.path, finding.hits) for finding in second.hit] == [(path, 1)]
    first.count_hit(Match("0123abcd", Basis.PRESUMED), "onnx/polygraphy-onnxrt", Verdict.CRASH, {})
    entry = load_entry(path)
    assert (entry.status, entry.note, len(entry.routes)) == (Status.OPEN, "mine", 2)


def test_changes_at_the_same_time_are_all_kept(tmp_path):
    path = store(tmp_path, entry_of())

    def append(_):
        update_entry(path, lambda entry: attrs.evolve(entry, note=entry.note + "x"))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(append, range(64)))
    assert load_entry(path).note == "x" * 64


def test_a_hit_on_a_duplicate_counts_for_its_original(tmp_path):
    store(
        tmp_path, entry_of(), entry_of(id="twin", status=Status.DUPLICATE, duplicate_of="0123abcd")
    )
    findings = Findings(tmp_path)
    findings.count_hit(Match("twin", Basis.PRESUMED), "onnx/onnxruntime", Verdict.CRASH, {})
    assert [(finding.entry.id, finding.new) for finding in findings.hit] == [("0123abcd", False)]


def test_two_branches_that_found_one_bug_merge_without_a_conflict(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=tmp_path, check=True, capture_output=True
        )

    git("init", "--initial-branch=main")
    git("commit", "--allow-empty", "-m", "start")
    for branch in ("left", "right"):
        git("checkout", "-b", branch, "main")
        (tmp_path / "corpus").mkdir()
        Findings(tmp_path / "corpus").add(found(note=branch))
        git("add", ".")
        git("commit", "-m", branch)
    git("merge", "left")

    in_process("mark", "0123", "open", "--corpus", tmp_path / "corpus")
    merged = load_corpus([tmp_path / "corpus"]).entries.values()
    assert {(entry.note, entry.status) for entry in merged} == {("left", "open"), ("right", "open")}
