import os
import subprocess
import sys

import pytest

from seqfuzz.fuzz.cli.main import main
from seqfuzz.fuzz.installation.inputs import parse_device, parse_duration
from seqfuzz.fuzz.installation.selection import parse_routes
from seqfuzz.oracles.stages.stage import Device
from tests.support import ROOT


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("1H", 3600), ("1h30m", 5400), ("1.5m", 90), (" 2 min 5s", 125)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_devices_and_routes_ignore_case_and_a_star_crosses_slashes():
    assert parse_device("gpu") is Device.GPU
    names = {route.name: named for route, named in parse_routes("o*vino, Torch").items()}
    assert names["torch"] and names["openvino"] is names["onnx/low-latency/openvino"] is False
    assert "openvino/ir" not in names


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --duration soon", "'soon' is not a duration"),
        ("run --duration 5ms", "not a duration"),
        ("run --duration 1h30", "not a duration"),
        ("run --duration 0", "longer than zero"),
        ("run --device cuda", "Did you mean GPU?"),
        ("run --device quantum", "Choose from: CPU, GPU"),
        ("run --routes opnvino", "Did you mean openvino?"),
        ("run --with peephole", "Did you mean peepholes?"),
        ("run --with peepholes --without lstm", "--with needs lstm"),
        ("run --with lengths,mask", "no route has such cases"),
        ("run --with projection --routes openvino", "LSTMSequence has no such input"),
        ("run --with xla --routes openvino", "it has no option xla"),
        ("run --python missing/python", "missing/python does not exist"),
        ("run --python false", "not a working Python"),
        ("run --without dynamic_int8 --routes torch/quant*", "only for cases with dynamic_int8"),
        ("run --python nameless", "no environment has that name"),
        ("env create old", "name the packages"),
        ("env remove nameless", "there is no environment 'nameless'"),
        ("run --workers 0", "--workers"),
        ("run --seed x", "--seed"),
        ("run --durration 1", "--duration"),
        ("run --corpus file", "cannot write to the corpus file: it is a file"),
        ("run --out file/run", "cannot write to the run folder file/run"),
        ("run --corpus damaged", "damaged/a.json: not valid JSON"),
        ("run --corpus damaged", "damaged/b.json: has format 9"),
        ("run --corpus .", "is inside the corpus"),
        ("replay nowhere", "nowhere does not exist"),
        ("replay damaged --junit damaged", "is a folder"),
        ("repro 1234 --corpus damaged", "has no finding '1234'"),
        ("repro nowhere.json", "nowhere.json: cannot be read"),
        ("list --corpus damaged", "a.json"),
        ("list --corpus empty --status opne", "Did you mean open?"),
        ("list --corpus empty --stage openvinno", "Did you mean openvino?"),
        ("list --corpus empty --feature peephole", "Did you mean peepholes?"),
        ("list --corpus empty --bundled", "Give one of them"),
        ("replay", "use --bundled"),
        ("replay empty --summary empty", "--summary takes a file"),
        ("report --corpus empty --out empty", "--out takes a file"),
        ("mark 1234 --corpus empty", "give a status"),
        ("mark 1234 closed --corpus empty", "Choose from: new, open"),
        ("diff --python sh", "give --python twice"),
        ("diff --python sh --python sh --corpus damaged", "a.json"),
        ("rum", "rum"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/a.json").write_text("{")
    (tmp_path / "damaged/b.json").write_text('{"format": 9}')
    with pytest.raises(SystemExit) as exited:
        main(arguments.split())
    error = capsys.readouterr().err
    assert exited.value.code == 2
    assert any(line.startswith("error: ") for line in error.splitlines()) and message in error


def make(*arguments):
    outer = ("MAKEFLAGS", "MFLAGS", "DURATION", "DEVICE", "ROUTES", "SEED", "WORKERS")
    environment = {name: value for name, value in os.environ.items() if name not in outer}
    command = ["make", "-s", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_make_passes_its_variables_on_as_text(tmp_path):
    echo = tmp_path / "a python"
    echo.write_text('#!/bin/sh\n[ "$1" = -c ] || printf "%s\\n" "$@"\n')
    echo.chmod(0o755)
    hostile = "*; echo $(shell echo a) `echo b` '\""
    done = make(
        "fuzz", f"PYTHON={echo}", "DURATION=1h", "DEVICE=gpu", f"ROUTES={hostile}", "SEED=7"
    )
    options = ["--duration=1h", "--device=gpu", f"--routes={hostile}", "--seed=7"]
    assert done.stdout.splitlines() == ["-m", "seqfuzz", "run", *options]


def test_make_names_a_missing_interpreter_and_lists_the_corpus_for_triage():
    assert "/no/python does not exist" in make("fuzz", "PYTHON=/no/python").stderr
    listed = make("triage", f"PYTHON={sys.executable}").stdout.splitlines()
    assert len(listed) == len(list(ROOT.glob("corpus/*/*.json"))) > 0
