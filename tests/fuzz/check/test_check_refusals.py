"""What `seqfuzz check` says of bad input, and of what it cannot tell."""

import io
import zipfile

import numpy as np
import pytest

from tests import models
from tests.checking import VAD
from tests.support import folders, in_process


def refusal(folder, *arguments):
    done = in_process("check", *arguments, "--cases=1", *folders(folder))
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--constant sr=VALUE"),
        (["--constant=sr=16000"], "--axis input.1=SIZE"),
        (["--constant=rate=1"], "there is no input 'rate'"),
        (["--constant=sr=0.5"], "sr is int64"),
        (["--constant=sr"], "Write INPUT=NUMBER"),
        ([*VAD, "--axis=input.2=4"], "no dynamic axis 'input.2'"),
        ([*VAD, "--axis=input.0=4..1"], "LOW..HIGH"),
        ([*VAD, "--state=state=staten"], "Did you mean stateN?"),
        ([*VAD, "--axis=input.0=1..1000000"], "the limit is 16,777,216 numbers"),
        ([*VAD, "--axis=input.0=99999999"], "from 1 to 16,777,216"),
        ([*VAD, "--shape=input=99999,99999"], "16,777,216 numbers"),
        ([*VAD, "--with=lstm"], "this model can have"),
        ([*VAD, "--routes=torch"], "no route matches 'torch'"),
    ],
)
def test_what_cannot_be_told_is_asked_for_by_flag(tmp_path, flags, words):
    assert words in refusal(tmp_path, models.detector(tmp_path / "m.onnx"), *flags)


def test_a_state_without_a_telling_name_is_not_guessed(tmp_path):
    graph = "g (float[1, 2] x, float[3, 2] a) => (float[3, 2] b) {b = Add(x, a)}"
    assert "--state a=b" in refusal(tmp_path, models.from_text(tmp_path / "m.onnx", graph))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[axes]\nx = 1", "Did you mean axis?"),
        ("[axis\n", "not valid TOML"),
        ("format = 2", "format 2"),
        ("[range]\nx = 'wide'", "[range] x=wide cannot be read"),
        ("x = " + "[" * 5000, "the limit is 16 levels"),
        ("x = " + "{a = " * 5000, "the limit is 16 levels"),
        ("[axis]\n" + "a." * 100_000 + "a = 1", "the limit is 16 levels"),
        ("#" * 2**21, "the limit is 1 MiB"),
        ("format = " + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_config_is_named(tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text)
    model = models.detector(tmp_path / "m.onnx")
    assert words in refusal(tmp_path, model, "--config", tmp_path / "c.toml")


@pytest.mark.parametrize(
    ("shape", "kind", "words"),
    [
        ((10**6, 10**6), "<f4", "The limit is 33,554,432 numbers"),
        ((10**12, 0), "<f4", "The limit is 33,554,432 numbers"),
        ((1,), "<U500000000", "must hold finite numbers"),
        ((9,), "<f4", "cannot be read"),
    ],
)
def test_what_an_npz_declares_is_refused_before_it_is_read(tmp_path, shape, kind, words):
    header = io.BytesIO()
    fields = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("input.npy", header.getvalue())
    model = models.detector(tmp_path / "m.onnx")
    assert words in refusal(tmp_path, model, "--inputs", tmp_path / "x.npz")


def test_an_axis_that_makes_an_output_too_large_is_refused(tmp_path):
    graph = "g (float[time, 1] x) => (float[time, n] y) <int64[2] n = {1, 17}> {y = Tile(x, n)}"
    said = refusal(tmp_path, models.from_text(tmp_path / "m.onnx", graph), "--axis=time=1000000")
    assert "y could be [1000000, 17]" in said and "16,777,216" in said


def test_bad_files_get_a_clear_message(tmp_path):
    model = models.layered(tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    whole, data = model.read_bytes(), tmp_path / "m.data"
    np.savez(tmp_path / "objects.npz", audio=np.array([print], object))
    assert "pickled" in refusal(tmp_path, model, "--inputs", tmp_path / "objects.npz")
    np.savez(tmp_path / "wide.npz", audio=np.zeros((2, 1, 7)))
    assert "[2, 1, 7]" in refusal(tmp_path, model, "--inputs", tmp_path / "wide.npz")
    data.write_bytes(data.read_bytes()[:-9])
    assert "m.data is cut short" in refusal(tmp_path, model)
    data.unlink()
    assert "m.data is missing" in refusal(tmp_path, model)
    for name, content, words in [
        ("a.onnx", whole[: len(whole) // 2], "cut short"),
        ("a.onnx", b"", "empty"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        *((f"a.{suffix}", whole, "it is not") for suffix in ("xml", "tflite", "keras", "pt2")),
        ("a.pt", whole, "pickle"),
    ]:
        (tmp_path / name).write_bytes(content)
        assert words in refusal(tmp_path, tmp_path / name)
    assert "does not exist" in refusal(tmp_path, tmp_path / "absent.onnx")
    graph = "g (float[2] x) => (float[2] y) {y = own.Frobnicate(x)}"
    assert "operator own.Frobnicate" in refusal(tmp_path, models.from_text(model, graph))


def test_sizes_for_a_cache_are_not_ignored(tmp_path):
    assert "grows" in refusal(tmp_path, models.decoder(tmp_path / "m.onnx"), "--axis=past_key.1=4")
