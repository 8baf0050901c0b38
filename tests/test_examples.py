"""Each page's examples, followed from top to bottom in an empty folder."""

import os
import re
import shlex
import subprocess
import sys

import click
import pytest

from seqfuzz.fuzz.cli.main import load_command
from tests import models
from tests.support import ROOT, SEQFUZZ

PROGRAMS = {
    "seqfuzz": SEQFUZZ,
    "python": [sys.executable],
    "pytest": [sys.executable, "-m", "pytest"],
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def lines_of(block):
    return block.replace("\\\n", "").splitlines()


def follow(name, folder):
    """Return the files that the page gave, and all that its commands printed."""
    models.detector(folder / "vad.onnx")
    models.layered(folder / "tagger.onnx", peepholes=True)
    files, printed = {}, ""
    for language, block in blocks(ROOT / "docs" / name):
        if language in ("python", "toml"):
            files[file := block.split()[1]] = block
            (folder / file).write_text(block)
        for line in lines_of(block) if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            command = [*PROGRAMS[program], *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
            printed += done.stdout + done.stderr
            assert done.returncode == line.endswith("# exits 1"), f"{line}\n{printed[-3000:]}"
    return files, printed


@pytest.mark.slow
@pytest.mark.long
def test_checking_a_model(tmp_path, target):
    target("torch/jit-trace")
    _, printed = follow("check.md", tmp_path)
    understood = next(block for language, block in blocks(ROOT / "docs/check.md") if not language)
    assert understood in printed
    assert "wrong values at LSTM of an anonymised model" in printed


@pytest.mark.slow
@pytest.mark.long
def test_adding_a_runtime(tmp_path, target):
    pytest.importorskip("tract")
    target("onnx/polygraphy-onnxrt")
    files, printed = follow("extending.md", tmp_path)
    assert len(files["tract_plugin.py"].splitlines()) < 50
    assert "FAILED with clip" in printed
    assert list((tmp_path / "corpus/tract").glob("*input-forget*.json"))

    site = tmp_path / "site"
    for name in ("pyproject.toml", "tract_plugin.py"):
        (tmp_path / "package").mkdir(exist_ok=True)
        (tmp_path / name).rename(tmp_path / "package" / name)
    offline = ("--no-index", "--no-build-isolation", "--no-deps")
    install = [sys.executable, "-m", "pip", "install", *offline, "--target", site, "./package"]
    subprocess.run(install, cwd=tmp_path, check=True, capture_output=True)
    path = {"PYTHONPATH": os.pathsep.join([str(site), os.environ["PYTHONPATH"]])}
    replay = [*SEQFUZZ, "replay", "--require"]
    done = subprocess.run(replay, cwd=tmp_path, env=os.environ | path, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_python_api(tmp_path):
    assert "3 passed" in follow("python.md", tmp_path)[1]


def test_each_other_command_in_the_docs_has_flags_that_exist():
    """Those need a network, an hour or a person, and have tests of their own."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    shown = (
        block for page in pages for kind, block in blocks(page) if kind in ("sh", "bash", "console")
    )
    found = (re.match(r"(?:\$ )?\S*seqfuzz (.*)", line) for b in shown for line in lines_of(b))
    typed = [
        shlex.split(re.split(r" [>|&]", match[1])[0], comments=True) for match in found if match
    ]
    assert len(typed) > 15
    for arguments in typed:
        command = load_command(arguments.pop(0))
        while isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        command.make_parser(click.Context(command)).parse_args(arguments)
