import ast
import copy
import json
import os
import zipfile

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.report.page.finding import finding_content
from seqfuzz.fuzz.report.screen import show_lines
from seqfuzz.fuzz.store.atomic import write_atomically
from seqfuzz.fuzz.store.corpus import (
    CHECKED_IN_A_LISTING,
    find_entry,
    load_corpus,
    load_entry,
    new_path,
)
from seqfuzz.fuzz.store.documents import write_document
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.codec import digest
from tests.support import ROOT, case_of, entry_of, in_process, infer, layer, store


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


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True, indent="\t").encode(),
        lambda text: text.replace('"open"', '"Open "').replace('"CPU"', '"cpu"').encode(),
    ],
)
def test_how_an_editor_or_a_person_saves_it_changes_nothing(path, save):
    path.write_bytes(save(path.read_text()))
    assert digest(load_entry(path)) == digest(entry_of())


def test_an_entry_from_before_triage_fields_existed_opens_whole(tmp_path):
    stored = ROOT / "tests/golden/format-1.json"
    write_document(tmp_path / "again.json", load_entry(stored))
    assert (tmp_path / "again.json").read_text() == stored.read_text()


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ({"shape": (10**6, 10**6), "descr": "<f8"}, "declares the shape"),
        ({"shape": (1,), "descr": "|O"}, "the type object"),
        ({"shape": (2**24,), "descr": "|b1"}, "more than 256 MiB"),
    ],
)
def test_arrays_are_refused_by_what_they_declare(path, header, problem):
    with zipfile.ZipFile(path.with_suffix(".npz"), "w") as archive:
        for index in range(3):
            with archive.open(f"array{index}.npy", "w") as file:
                np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
    with pytest.raises(BadInput, match=problem):
        load_entry(path)


def test_brackets_in_text_are_no_nesting(path):
    write_document(path, entry_of(note="[" * 100))
    assert load_entry(path).note == "[" * 100


def test_no_field_leads_a_copy_out_of_its_folder(tmp_path):
    for stage in ("../../up", "/root", ".."):
        assert new_path(tmp_path, entry_of(stage=stage)).resolve().is_relative_to(tmp_path)


def test_a_listing_of_many_still_checks_the_case_that_was_edited_last(path):
    store(path.parent, *(entry_of(id=f"a{index}") for index in range(CHECKED_IN_A_LISTING + 1)))
    path.write_text(path.read_text().replace('"cell": "gru"', '"cell": "lstm"'))
    listed = in_process("list", "--corpus", path.parent)
    assert listed.returncode == 2 and "entry.json: case: invalid case" in listed.stderr


def test_a_pipe_is_not_waited_for_and_a_link_is_not_written_through(path, tmp_path):
    corpus, before = tmp_path / "corpus", path.read_text()
    corpus.mkdir()
    os.mkfifo(corpus / "pipe.json")
    (corpus / "link.json").symlink_to(path)
    assert "not a plain file" in load_corpus([corpus]).damaged[0]
    assert in_process("mark", "0123", "fixed", "--corpus", corpus).returncode == 0
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"format": 1', '"format": 2', "has format 2, and this seqfuzz reads up to 1"),
        ('"format": 1,', "", "not a corpus entry"),
        ('"open"', '"opne"', 'status: "opne" is not a known value. Did you mean open'),
        ('"open"', '"ignored"', "reason: an ignored entry needs one"),
        ('"open"', '"duplicate"', "duplicate_of: a duplicate names another"),
        ('"open"', "open", "line 5, column 13"),
        ('"open",', '"open"', "delimiter at line 6, column 3"),
        ('"open",', '"open", "status": "fixed",', "status: this field is given twice"),
        ('  "status"', '<<<<<<< HEAD\n  "status"', "git conflict at line 5"),
        ('"status": "open",', "", "status: this field is missing"),
        ('"status"', '"flaky": "no", "status"', "flaky: .* Write true or false"),
        ('"status"', '"also": "crash", "status"', "also: .* Write a list"),
        ('"status"', '"upstream": "javascript:alert(1)", "status"', "upstream: write a link"),
        ('"title"', '"titel"', 'no field "titel". Did you mean title'),
        ('"0123abcd"', '"../../up"', "id: use up to 64"),
        ('["gru"', '["grue"', r"features\[0\]: .* Did you mean gru"),
        ('"x": [[[1]]]', '"x": [[[0.1]]]', "For 0.1, write 0.10000000149"),
        ('"x": [[[1]]]', '"x": {"empty": [0, 99999999, 1]}', "more than 16777216 elements"),
        ('"x": [[[1]]]', '"x": ' + "[" * 40 + "]" * 40, "or 5 axes"),
        ('"title": "', '"title": "' + "a" * 2**23, "the limit is 8 MiB"),
        ('"cell": "gru"', '"cell": "lstm"', r"blocks\[0\].input has shape"),
        ('"kind": "infer"', '"kind": "exec"', 'the kind "exec" is not a known'),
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


SAMPLES = [json.loads(path.read_text()) for path in sorted(ROOT.glob("corpus/*/*.json"))]
JUNK = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.integers(-1, 3), st.floats(), st.text()),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["empty", "npz", "kind"]), inner)
    ),
    max_leaves=4,
)


def places_in(node):
    for key in (
        node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    ):
        yield node, key
        yield from places_in(node[key])


@hypothesis.settings(max_examples=250)
@hypothesis.given(st.data())
def test_a_mutated_entry_is_refused_or_else_works_everywhere(tmp_path_factory, data):
    plain, donor = (copy.deepcopy(data.draw(st.sampled_from(SAMPLES))) for _ in range(2))
    node, key = data.draw(st.sampled_from(list(places_in(plain))))
    grafts = [other[name] for other, name in places_in(donor) if name == key]
    node[key] = data.draw(st.sampled_from(grafts) | JUNK if grafts else JUNK)
    if data.draw(st.integers(0, 5)) == 5:
        del node[key]
    path = tmp_path_factory.getbasetemp() / "mutated.json"
    path.write_text(json.dumps(plain))
    try:
        entry = load_entry(path)
    except BadInput as error:
        assert str(error).startswith(f"{path}: ")
        return
    write_document(path, entry)
    assert digest(load_entry(path)) == digest(entry)
    assert list(show_lines(path, entry, {}))
    content = finding_content(path, entry, ())
    json.dumps(content, allow_nan=False)
    ast.parse(content["reproducer"])


def test_a_finding_is_found_by_id_prefix_or_path(path):
    for name in ("0123abcd", "012", str(path)):
        assert find_entry(name, path.parent)[1].id == "0123abcd"
    with pytest.raises(BadInput, match="Did you mean 0123abcd"):
        find_entry("0123abcf", path.parent)


@pytest.mark.parametrize("unnamed_files", [True, False])
def test_writing_creates_and_replaces_and_leaves_nothing_else(tmp_path, monkeypatch, unnamed_files):
    if not unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    for content in (b"first", b"second"):
        write_atomically(tmp_path / "file", content)
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]
