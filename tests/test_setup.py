"""What `make` installs. A stand-in for the environment's Python notes pip's arguments."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.fixture
def setup(tmp_path):
    """Returns a function that runs the script, and gives what it asked pip to install."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    tools, log = tmp_path / ".venv/bin", tmp_path / "log"
    tools.mkdir(parents=True)
    (tools / "python3").symlink_to(sys.executable)

    def tool(name, body):
        Path(tools, name).write_text(f"#!/bin/sh\n{body}\n")
        Path(tools, name).chmod(0o755)

    def run(device="", driver=False, unavailable="nothing"):
        tool("nvidia-smi", f"exit {int(not driver)}")
        # The check for a CUDA build of torch is the only call with -c first.
        tool("python", f'echo "$*" >>log; case "$*" in -c*|*{unavailable}*) exit 1; esac')
        log.write_text("")
        environment = {"PATH": f"{tools}:/usr/bin:/bin", "DEVICE": device}
        subprocess.run(["sh", "scripts/setup.sh"], cwd=tmp_path, env=environment, check=True)
        return [line.split()[-1] for line in log.read_text().splitlines() if " install " in line]

    return run


def test_it_installs_once_and_goes_on_without_an_optional_runtime(setup):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    together, *one_by_one = setup(unavailable="torch")
    assert sorted(together.strip(".[]").split(",")) == sorted(extras)
    assert sorted(one_by_one) == sorted(f".[{extra}]" for extra in extras)
    assert setup() == []


def test_gpu_builds_need_both_the_request_and_a_driver(setup):
    setup()
    assert setup(device="GPU") == setup(driver=True) == []
    tensorflow, onnxruntime, torch, jax = setup(device="gpu", driver=True)
    assert (onnxruntime, tensorflow) == ("onnxruntime-gpu[cuda,cudnn]", "tensorflow[and-cuda]")
    assert torch.startswith("torch===2.") and jax == "jax[cuda13]"
    assert setup(device="GPU", driver=True) == []


def test_a_gpu_build_that_fails_brings_the_cpu_one_back_and_is_tried_again(setup):
    setup()
    assert "onnxruntime" in setup(device="GPU", driver=True, unavailable="cudnn")
    assert "onnxruntime-gpu[cuda,cudnn]" in setup(device="GPU", driver=True)
