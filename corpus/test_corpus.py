"""Replays every entry in this folder, by the table in docs/ci.md."""

import warnings
from pathlib import Path

import pytest

from seqfuzz.fuzz.places import Places
from seqfuzz.fuzz.replay import Replayer, Result
from seqfuzz.fuzz.store import load_corpus

CORPUS = load_corpus([Path(__file__).parent])


@pytest.fixture(scope="session")
def places(settings):
    return Places(settings)


def test_every_file_is_readable():
    assert CORPUS.damaged == []


def test_some_entry_can_run(places):
    assert {entry.route for entry in CORPUS.entries.values()} & {r.name for r in places.installed}


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path,
            marks=[pytest.mark.route(entry.route), *[pytest.mark.slow] * entry.gpu_only],
            id=f"{path.parent.name}/{path.stem}",
        )
        for path, entry in CORPUS.entries.items()
    ],
)
def test_entry(places, runner, path):
    replayed = Replayer(places).replay(runner, path, CORPUS.entries[path])
    if replayed.result is Result.EXPECTED_FAILURE:
        pytest.xfail(replayed.reason)
    if replayed.result in (Result.SKIPPED, Result.IGNORED):
        pytest.skip(f"{replayed.result}: {replayed.reason}")
    if replayed.result is Result.POSSIBLY_FIXED:
        warnings.warn(f"possibly fixed: {replayed.reason}", stacklevel=1)
    assert replayed.result in (Result.PASSED, Result.POSSIBLY_FIXED), replayed.reason
