"""Environments are built from a wheel made here, so that nothing is downloaded."""

import functools
import json
import signal
import subprocess

import pytest

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation import environments
from seqfuzz.fuzz.installation.selection import parse_interpreter, select_routes
from seqfuzz.oracles.backends.routes import ROUTES
from tests.support import SEQFUZZ, campaign, seqfuzz, wait_until, wheel


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQFUZZ_ENVIRONMENTS", str(tmp_path / "environments"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return tmp_path / "environments"


def register(home, name):
    (home / name / "bin").mkdir(parents=True)
    (home / name / "bin/python").touch()
    manifest = {"format": 1, "packages": ["a"], "layered": False}
    (home / name / environments.MANIFEST).write_text(json.dumps(manifest))


@pytest.mark.slow
@pytest.mark.long
def test_an_old_release_is_created_fuzzed_by_name_listed_and_removed(tmp_path, home):
    old = wheel(tmp_path, "onnxruntime", "raise OSError('the old release')")
    assert [seqfuzz("env", "create", "old", old).returncode for _ in range(2)] == [0, 0]
    assert seqfuzz("env", "create", "old", "other").returncode == 2
    assert seqfuzz("env", "list").stdout == f"old  {old}\n"

    assert all("onnxruntime" in route.packages for route in select_routes("", "old"))
    arguments = ["--python=old", "--cases=2", "--with=gru", "--without=empty,padding,activations"]
    _, summary = campaign(tmp_path, *arguments, "--routes=onnx/onnxruntime,openvino", "--seed=1")
    assert "the old release" in summary["harness_faults"][0]
    assert summary["routes"]["openvino"]["agree"]  # From seqfuzz's own environment.

    assert "Did you mean old?" in seqfuzz("run", "--python=olt").stderr
    assert seqfuzz("env", "remove", "old").returncode == 0
    assert json.loads(seqfuzz("env", "list", "--json").stdout)["environments"] == {}
    assert not list(home.iterdir())


def test_a_failed_build_says_why_and_leaves_nothing(home):
    done = seqfuzz("env", "create", "old", "no-such-package==9")
    assert done.returncode == 2 and "no-such-package==9" in done.stderr
    assert not list(home.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_is_no_environment(tmp_path, home, number):
    slow = tmp_path / "python"
    slow.write_text('#!/bin/sh\nmkdir -p "$3/bin"\nexec sleep 600\n')
    slow.chmod(0o755)
    command = [*SEQFUZZ, "env", "create", "old", "a", "--python", slow]
    # A shell's background job starts with SIGINT ignored.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=heed) as process:
        wait_until(lambda: list(home.glob(".*/bin")))
        process.send_signal(number)
    assert environments.names() == []
    if number == signal.SIGKILL:
        with pytest.raises(BadInput):
            environments.create("next", ["a"], "false")
    assert not list(home.iterdir())


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "", "a b", "a\n"])
def test_a_name_is_no_path(name):
    for change in (
        lambda: environments.create(name, ["a"], None),
        lambda: environments.remove(name),
    ):
        with pytest.raises(BadInput):
            change()


def test_without_python_3_8_it_says_how_to_get_one(tmp_path, monkeypatch):
    for variable in ("PATH", "HOME", "PYENV_ROOT"):
        monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(BadInput, match=r"needs Python 3\.8.*\n.*pyenv install 3\.8"):
        environments.create("legacy", [], None)


def test_legacy_serves_its_routes_unasked_unless_an_interpreter_is_named(home):
    assert parse_interpreter(None).legacy_python is None
    register(home, "legacy")
    unasked, named = parse_interpreter(None), parse_interpreter("sh")
    assert unasked.python_for(ROUTES["caffe2"]) == str(home / "legacy/bin/python")
    assert unasked.python_for(ROUTES["torch"]) == unasked.python
    assert named.python_for(ROUTES["caffe2"]) == "sh"
    assert all(route.legacy for route in select_routes("", "legacy"))


def test_a_damaged_environment_can_be_removed(home):
    register(home, "old")
    (home / "old" / environments.MANIFEST).write_text("{")
    with pytest.raises(BadInput, match="env remove old"):
        environments.load("old")
    environments.remove("old")
    assert not list(home.iterdir())
