"""Which files of a folder are its entries."""

import contextlib
import os
from pathlib import Path

import pytest

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.corpus import Index, find_entry, load_corpus
from seqfuzz.fuzz.store.documents import write_document
from tests.support import entry_of, in_process

NOBODY = 65534


def test_each_entry_is_seen_once_whatever_its_case_and_the_links_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("corpus/z/a.json", "corpus/B.JSON", "outside/c.json"):
        write_document(Path(name), entry_of(id=Path(name).stem))
    links = {"linked": "../outside", "again": "z", "z/loop": "..", "0.json": "z/a.json"}
    for name, target in links.items():
        Path("corpus", name).symlink_to(target)
    corpus = load_corpus([Path("corpus"), tmp_path / "outside"])
    seen = ["corpus/B.JSON", "corpus/linked/c.json", "corpus/z/a.json"]
    assert (list(map(str, corpus.entries)), corpus.damaged) == (seen, [])
    assert list(map(str, Index(Path("corpus")).fields)) == seen
    assert find_entry("c", Path("corpus"))[1].id == "c"


@pytest.mark.parametrize("target", ["unmounted", "linked"])
def test_a_link_that_leads_nowhere_is_damage(tmp_path, target):
    write_document(tmp_path / "a.json", entry_of())
    (tmp_path / "linked").symlink_to(target)
    done = in_process("list", "--corpus", tmp_path)
    assert done.returncode == 2 and f"it is a link to {target}" in done.stderr
    assert "0123abcd" in done.stdout


@contextlib.contextmanager
def unprivileged():
    """Root reads any folder."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(("mode", "named"), [(0o000, "shut"), (0o444, "shut/b.json")])
def test_a_folder_that_cannot_be_read_is_damage(tmp_path, monkeypatch, mode, named):
    monkeypatch.chdir(tmp_path)
    for name in ("a.json", "shut/b.json"):
        write_document(Path(name), entry_of(id=Path(name).stem))
    assert len(load_corpus([Path()]).entries) == 2
    for name, permissions in ((".", 0o755), ("a.json", 0o644), ("shut", mode)):
        Path(name).chmod(permissions)
    with unprivileged():
        corpus = load_corpus([Path()], listing=True)
        with pytest.raises(BadInput, match="Permission denied"):
            find_entry("b", Path())
    Path("shut").chmod(0o755)
    assert list(corpus.entries) == [Path("a.json")]
    assert corpus.damaged == [f"{named}: cannot be read: Permission denied"]
