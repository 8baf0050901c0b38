"""What `make` installs. A stand-in for the environment's Python notes pip's arguments."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import ROOT

CARD = ("580.65.06", "7.5")
TENSORFLOW = "-m seqfuzz env create tensorflow-cuda"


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

    def run(device="", cards=(), unavailable="nothing", torch_has_cuda=False, **variables):
        """A card is a driver's version and a compute capability."""
        drivers, capabilities = (" ".join(card[n] for card in cards) for n in (0, 1))
        answer = f'case "$1" in *driver*) set -- {drivers};; *) set -- {capabilities}; esac'
        tool("nvidia-smi", f'{answer}; printf "%s\\n" "$@"' if cards else "echo NVML 1.2; exit 9")
        # The check for a CUDA build of torch is the only call with -c first.
        ending = f"-c*) exit {int(not torch_has_cuda)};; *{unavailable}*) exit 1"
        tool("python", f'echo "$*" >>log; case "$*" in {ending}; esac')
        log.write_text("")
        environment = {"PATH": f"{tools}:/usr/bin:/bin", "DEVICE": device, **variables}
        done = subprocess.run(
            ["sh", "scripts/setup.sh"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        run.said, run.calls = done.stderr, log.read_text().splitlines()
        installs = (call for call in run.calls if " install " in call)
        return [call.partition("constraints.txt ")[2].removeprefix("-e ") for call in installs]

    return run


def test_it_installs_once_and_goes_on_without_an_optional_runtime(setup):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    del extras["executorch"]
    together, *one_by_one, _, alone = setup(unavailable="tensorflow")
    assert alone == "--no-deps executorch torchao"
    assert sorted(together.strip(".[]").split(",")) == sorted(extras)
    assert sorted(one_by_one) == sorted(f".[{extra}]" for extra in extras)
    assert setup() == []


def test_cuda_needs_both_the_request_and_a_card(setup):
    setup()
    assert setup(cards=[CARD]) == setup.calls == []
    assert setup(device="GPU") == setup.calls == []
    assert "nvidia-smi finds no working card" in setup.said


@pytest.mark.parametrize("emulate", ["1", "yes", "0", ""])
def test_an_emulated_run_installs_no_cuda(setup, emulate):
    setup()
    setup(device="GPU", cards=[CARD], EMULATE=emulate)
    assert bool(setup.calls) == (emulate in ("0", ""))


@pytest.mark.parametrize(
    ("card", "why"),
    [
        (("575.57.08", "9.0"), "driver 580 or newer, and this one is 575.57.08"),
        (("470.256.02", "invalid"), "driver 580 or newer, and this one is 470.256.02"),
        (("580.65.06", "7.0"), "7.5 or higher, and this card has 7.0"),
        (("580.65.06", "N/A"), "7.5 or higher, and nvidia-smi reports none"),
    ],
)
def test_nothing_is_downloaded_for_a_card_that_cannot_run_it(setup, card, why):
    setup()
    assert setup(device="GPU", cards=[card]) == setup.calls == []
    assert why in setup.said


def test_one_recent_card_among_old_ones_is_enough(setup):
    setup()
    assert setup(device="GPU", cards=[("590.44", "12.0"), ("590.44", "6.1")])


@pytest.mark.parametrize(("torch_has_cuda", "wanted"), [(False, "torch==="), (True, "torch ")])
def test_the_cuda_13_stacks_are_resolved_together_and_tensorflow_apart(
    setup, torch_has_cuda, wanted
):
    setup()
    together, alone = setup(device="gpu", cards=[CARD], torch_has_cuda=torch_has_cuda)
    assert together.startswith(wanted)
    assert together.split()[1:] == ["jax[cuda13]", "onnxruntime-gpu[cuda,cudnn]"]
    assert alone == "onnxruntime-gpu"
    assert [call for call in setup.calls if "tensorflow" in call] == [TENSORFLOW]
    assert setup(device="GPU", cards=[CARD]) == []


def test_a_download_that_fails_leaves_the_cpu_builds_and_is_tried_again(setup):
    setup()
    setup(device="GPU", cards=[CARD], unavailable="cudnn")
    assert "could not be installed" in setup.said
    assert not any("uninstall" in call for call in setup.calls)
    assert setup(device="GPU", cards=[CARD], unavailable="txt?onnxruntime-gpu")[-1] == "onnxruntime"
    assert "cudnn" in setup(device="GPU", cards=[CARD])[0]


def test_tensorflow_is_tried_again_without_the_others(setup):
    setup()
    setup(device="GPU", cards=[CARD], unavailable="tensorflow-cuda")
    assert "TensorFlow's CUDA build could not be installed" in setup.said
    setup(device="GPU", cards=[CARD])
    assert setup.calls == [TENSORFLOW]
