"""Replays every entry in this folder, by the table in docs/campaigns.md.

It is stricter in one way: only a few entries that do not depend on the machine may agree.
"""

import warnings
from pathlib import Path

import pytest

from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.replay.rerun import Replayer, Result
from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.strategies.features import F

CORPUS = load_corpus([Path(__file__).parent])
# Their notes say which processors have the bug.
OF_SOME_PROCESSORS = {"4be4252d", "a69816aa", "c997069a", "d3724591", "e07b8259"}
# A processor that nobody has tried may be spared a few more. Many mean that replay has gone blind.
MOST_SURPRISES = 3


@pytest.fixture(scope="session")
def surprises():
    """The ids of entries that agreed, though nothing says that they depend on the machine."""
    return []


@pytest.fixture(scope="session")
def places(settings):
    return Places(settings)


def test_every_file_is_readable():
    assert CORPUS.damaged == []


def test_no_campaign_has_a_shipped_entry_to_finish():
    assert all(entry.shrunk for entry in CORPUS.entries.values() if entry.status == "open")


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
def test_entry(places, runner, surprises, path):
    replayed = Replayer(places).replay(runner, path, CORPUS.entries[path])
    if replayed.result is Result.EXPECTED_FAILURE:
        pytest.xfail(replayed.reason)
    if replayed.result in (Result.SKIPPED, Result.IGNORED):
        pytest.skip(f"{replayed.result}: {replayed.reason}")
    if replayed.result is Result.POSSIBLY_FIXED:
        warnings.warn(f"possibly fixed: {replayed.reason}", stacklevel=1)
        entry = replayed.entry
        of_some = entry.id in OF_SOME_PROCESSORS or F.LOWER_PRECISION in entry.features
        if not (entry.is_by_chance or entry.gpu_only or of_some):
            surprises.append(entry.id)
            assert len(surprises) <= MOST_SURPRISES, f"all of these agree: {', '.join(surprises)}"
    assert replayed.result in (Result.PASSED, Result.POSSIBLY_FIXED), replayed.reason
