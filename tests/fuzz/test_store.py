import json
import os

import numpy as np
import pytest

from seqfuzz.fuzz.atomic import write_atomically
from seqfuzz.fuzz.documents import write_document
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store import find_entry, load_entry
from seqfuzz.strategies.codec import digest
from seqfuzz.strategies.layers import Cell
from tests.support import case_of, entry_of, infer, layer


@pytest.fixture
def path(tmp_path):
    write_document(tmp_path / "entry.json", entry_of())
    return tmp_path / "entry.json"


def test_large_arrays_go_beside_the_entry_and_come_back(path):
    entry = entry_of(case=case_of([layer(Cell.RNN)], infer(*np.arange(600))))
    write_document(path, entry)
    assert len(path.read_text()) < 2000 and digest(load_entry(path)) == digest(entry)
    path.with_suffix(".npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(BadInput, match=r"entry\.npz are damaged"):
        load_entry(path)
    path.with_suffix(".npz").unlink()
    with pytest.raises(BadInput, match=r"\.npz"):
        load_entry(path)


def test_an_editors_byte_order_mark_and_line_ends_change_nothing(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert digest(load_entry(path)) == digest(entry_of())


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"format": 1', '"format": 2', "has format 2, and this seqfuzz reads up to 1"),
        ('"format": 1,', "", "not a corpus entry"),
        ('"open"', '"opne"', "opne.* at status"),
        ('"status"', '"flaky": "no", "status"', "not of type bool at flaky"),
        ('"title"', '"titel"', "titel"),
        ('"cell": "gru"', '"cell": "lstm"', r"blocks\[0\].input has shape"),
        ('"kind": "infer"', '"kind": "exec"', "kind is 'exec'"),
        ('"x": [[[1]]]', '"x": [[[1], [1, 2]]]', r"script\[0\].x"),
        ('"x": [[[1]]]', '"x": {"empty": [99999999, 99999999]}', r"script\[0\].x"),
        ("[1, 1, 1]", "[99999999, 99999999, 1]", "more than"),
        ('"verdict": "crash"', '"verdict": "mismatch"', "a mismatch needs"),
        ('"id"', '"id": ' + "[" * 100000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_entry_is_refused_with_the_file_and_the_cause(path, old, new, problem):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadInput, match=rf"entry\.json: .*{problem}"):
        load_entry(path)


def test_no_single_wrong_value_escapes_as_another_exception(path):
    def spoiled(node):
        keys = (
            node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        )
        for key in keys:
            for wrong in (None, "text", -1, 1e400, [], {}, [[]], *spoiled(node[key])):
                copy = node.copy()
                copy[key] = wrong
                yield copy

    refused = 0
    for plain in spoiled(json.loads(path.read_text())):
        path.write_text(json.dumps(plain))
        try:
            load_entry(path)
        except BadInput:
            refused += 1
    assert refused > 300


def test_a_finding_is_found_by_id_prefix_or_path(path):
    for name in ("0123abcd", "012", str(path)):
        assert find_entry(name, path.parent).id == "0123abcd"
    with pytest.raises(BadInput, match="Did you mean 0123abcd"):
        find_entry("0123abcf", path.parent)


@pytest.mark.parametrize("unnamed_files", [True, False])
def test_writing_creates_and_replaces_and_leaves_nothing_else(tmp_path, monkeypatch, unnamed_files):
    if not unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    for content in (b"first", b"second"):
        write_atomically(tmp_path / "file", content)
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]
