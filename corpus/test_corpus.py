"""Replays every entry in this folder, by the table in docs/corpus.md."""

import warnings
from pathlib import Path

import pytest

from seqfuzz.fuzz.replay import Replayer, Result
from seqfuzz.fuzz.store import load_corpus
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.pool import WorkerSettings

CORPUS = load_corpus([Path(__file__).parent])


@pytest.fixture(scope="module")
def replayer():
    with Runner(WorkerSettings()) as runner:
        yield Replayer(runner)


def test_every_file_is_readable():
    assert CORPUS.damaged == []


def test_some_entry_can_run(replayer):
    results = (replayer.replay(path, entry).result for path, entry in CORPUS.entries.items())
    assert any(result is not Result.SKIPPED for result in results)


@pytest.mark.parametrize("path", CORPUS.entries, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_entry(replayer, path):
    replayed = replayer.replay(path, CORPUS.entries[path])
    if replayed.result is Result.EXPECTED_FAILURE:
        pytest.xfail(replayed.reason)
    if replayed.result is Result.SKIPPED:
        pytest.skip(replayed.reason)
    if replayed.result is Result.POSSIBLY_FIXED:
        warnings.warn(f"possibly fixed: {replayed.reason}", stacklevel=1)
    assert replayed.result in (Result.PASSED, Result.POSSIBLY_FIXED), replayed.reason
