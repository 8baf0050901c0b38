"""Replays every entry in this folder, by the table in docs/corpus.md."""

import warnings
from pathlib import Path

import pytest

from seqfuzz.fuzz.replay import Replayer, Result, in_replay_order
from seqfuzz.fuzz.store import load_corpus

CORPUS = load_corpus([Path(__file__).parent])


@pytest.fixture(scope="session")
def replayer(runner):
    return Replayer(runner)


def test_every_file_is_readable():
    assert CORPUS.damaged == []


def test_some_entry_can_run(replayer):
    results = (replayer.replay(*item).result for item in in_replay_order(CORPUS.entries))
    assert any(result is not Result.SKIPPED for result in results)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path, marks=pytest.mark.route(entry.route), id=f"{path.parent.name}/{path.stem}"
        )
        for path, entry in CORPUS.entries.items()
    ],
)
def test_entry(replayer, path):
    replayed = replayer.replay(path, CORPUS.entries[path])
    if replayed.result is Result.EXPECTED_FAILURE:
        pytest.xfail(replayed.reason)
    if replayed.result is Result.SKIPPED:
        pytest.skip(replayed.reason)
    if replayed.result is Result.POSSIBLY_FIXED:
        warnings.warn(f"possibly fixed: {replayed.reason}", stacklevel=1)
    assert replayed.result in (Result.PASSED, Result.POSSIBLY_FIXED), replayed.reason
