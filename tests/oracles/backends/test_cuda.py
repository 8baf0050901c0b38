"""What the CUDA path assumes of its libraries. Stand-ins take the place of the card."""

import os
import shutil
import subprocess
import sys

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.replay.releases.bisect import choose_package
from seqfuzz.fuzz.replay.releases.index import environment_for
from seqfuzz.fuzz.report.draft import draft
from seqfuzz.fuzz.store.entry import Hardware
from seqfuzz.oracles.availability import survey
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.reference.precision import Arithmetic, as_computed, precision_of
from seqfuzz.oracles.stages.paste import paste
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Recurrent, Weights
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F
from tests.support import case_of, entry_of, infer, interpreter, layer, ones, run_script, wheel

VERSIONS = "driver 580.65.06, CUDA 13.0, cuDNN 9.14.2"
CARDS = {
    "torch": "torch.cuda.get_device_name.return_value",
    "keras-torch": "torch.cuda.get_device_name.return_value",
    "keras-jax": "card = Mock(platform='gpu'); jax.devices.return_value = [card]; card.device_kind",
    "keras": "tf.config.list_physical_devices.return_value = [0]; details = {};"
    " tf.config.experimental.get_device_details.return_value = details; details['device_name']",
}


@pytest.fixture
def cuda_libraries(tmp_path, monkeypatch):
    """Code that loads stand-ins for CUDA and cuDNN. One for nvidia-smi is on the path."""
    if shutil.which("cc") is None or sys.platform != "linux":
        pytest.skip("the stand-ins need Linux and a C compiler")
    sources = {
        tmp_path / "libcudart.so.13": "int cudaRuntimeGetVersion(int *v) { *v = 13000; return 0; }",
        tmp_path / "libcudnn.so.9": "long cudnnGetVersion(void) { return 91402; }",
    }
    for path, source in sources.items():
        subprocess.run(["cc", "-shared", "-xc", "-", "-o", path], input=source.encode(), check=True)
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 580.65.06; echo 580.65.06\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return "\n".join(["import ctypes", *(f"ctypes.CDLL({str(path)!r})" for path in sources)])


def gpu_found_by(name, folder, before=""):
    pasted = paste(ROUTES[name].runtime.stage.sources, "find_gpu()")
    lines = [
        "import sys; from unittest.mock import Mock",
        "sys.modules.update(torch=Mock(), jax=Mock(), tensorflow=Mock())",
        *(before, *pasted.imports, *pasted.definitions),
        f"{CARDS[name]} = 'a card'",
        "print(find_gpu())",
    ]
    done = run_script(folder, "\n".join(lines))
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("name", CARDS)
def test_a_card_is_named_with_its_driver_and_the_libraries_in_use(name, cuda_libraries, tmp_path):
    assert gpu_found_by(name, tmp_path, cuda_libraries) == f"a card, {VERSIONS}"


def test_versions_that_cannot_be_told_do_not_hide_the_card(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert gpu_found_by("torch", tmp_path) == "a card, driver unknown, CUDA unknown, cuDNN unknown"


@pytest.mark.route("keras-torch")
def test_importing_keras_on_torch_does_not_ask_for_cuda(target, tmp_path):
    route = target("keras-torch").route
    lines = [
        f"import os; os.environ.update({route.environment(Device.GPU)})",
        "import torch",
        "torch.cuda.is_available = lambda: print('asked')",
        f"import {', '.join(route.modules)}",
        "print(keras.src.backend.torch.ops.core.get_device())",
    ]
    done = run_script(tmp_path, "\n".join(lines))
    assert done.stdout.split() == ["cuda"], done.stderr


def biased(cell, **changes):
    return layer(cell, forward=ones(cell, bias=np.ones((2, len(GATES[cell]), 1))), **changes)


def refusals(name, block, step, options=()):
    features = features_of(case_of([block], step, options=options))
    return [device for device in Device if ROUTES[name].refusal(features, device)]


@pytest.mark.parametrize(
    ("step", "options"),
    [(infer(1, 2), [F.XLA]), (infer(1, 2, mask=[0, 1]), []), (infer(1, 2, mask=[0, 0]), [])],
    ids=["xla", "left-padding", "all-masked"],
)
def test_keras_is_spared_just_what_it_would_give_to_cudnn_in_vain(step, options):
    for block in (biased(Cell.LSTM), biased(Cell.GRU, linear_before_reset=True)):
        assert refusals("keras", block, step, options) == [Device.GPU]
        assert refusals("keras", block, infer(1, 2, mask=[1, 0])) == []
        assert refusals("tf-keras", block, step, options) == []
    for block in (biased(Cell.RNN), biased(Cell.GRU), layer(Cell.LSTM)):
        assert refusals("keras", block, step, options) == []


def test_the_version_of_the_cuda_build_is_known_even_over_the_cpu_build(tmp_path):
    (tmp_path / "onnxruntime.py").touch()
    (info := tmp_path / "onnxruntime_gpu-0.7.dist-info").mkdir()
    (info / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 0.7\n")
    settings = WorkerSettings(python=str(interpreter(tmp_path / "python", PYTHONPATH=tmp_path)))
    route = ROUTES["onnx/onnxruntime"]
    assert survey(settings, [route]).versions(route)["onnxruntime"] == "0.7"


def on_a_card(**changes):
    hardware = Hardware("x86_64", "", gpu=f"a card, {VERSIONS}")
    return entry_of(**{"device": Device.GPU, "gpu_only": True, "hardware": hardware, **changes})


def test_bisect_installs_the_build_that_can_run_the_finding():
    named = entry_of(route="onnx/onnxruntime@CUDAExecutionProvider")
    for entry, given in (
        *((on_a_card(), given) for given in (None, "onnxruntime", "onnxruntime_GPU")),
        (named, "onnxruntime"),
        (entry_of(), "onnxruntime-gpu"),
    ):
        assert attrs.astuple(choose_package(entry, given)) == ("onnxruntime-gpu", "onnxruntime")
    for entry in (entry_of(), on_a_card(gpu_only=False)):
        assert choose_package(entry, None).name == "onnxruntime"
    assert choose_package(on_a_card(), "onnx").name == "onnx"


def test_a_draft_names_the_cuda_build_and_the_driver():
    entry = on_a_card(case=case_of([layer(Cell.LSTM)], infer(1)))
    versions = draft(entry).partition("### ONNX Runtime Version")[2]
    assert "onnxruntime-gpu 0.1" in versions and VERSIONS in versions
    assert "onnxruntime-gpu" not in draft(entry_of())


def test_a_release_of_the_cuda_build_has_its_libraries_beside_it(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "base"], check=True)
    [base] = tmp_path.glob("base/lib/*/site-packages")
    for tool in ("pip", "numpy"):
        folder = os.path.dirname(os.path.dirname(pytest.importorskip(tool).__file__))
        for part in (name for name in os.listdir(folder) if name.startswith(tool)):
            (base / part).symlink_to(os.path.join(folder, part))
    for library in ("cu13", "cudnn"):
        (base / "nvidia" / library / "lib").mkdir(parents=True)
    wheel(tmp_path, "onnxruntime_gpu", "")
    for name, value in {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("SEQFUZZ_ENVIRONMENTS", str(tmp_path / "environments"))

    made = environment_for("onnxruntime-gpu", "0.1", str(tmp_path / "base/bin/python"))
    assert made.packages == ("onnxruntime-gpu[cuda,cudnn]==0.1",)
    [libraries] = made.folder.glob("lib/*/site-packages/nvidia")
    assert (libraries / "cu13").resolve() == base / "nvidia/cu13"

    # As if the release had brought a cuDNN of its own.
    (libraries / "cudnn").unlink()
    (libraries / "cudnn").mkdir()
    assert environment_for("onnxruntime-gpu", "0.1", str(tmp_path / "base/bin/python")) == made
    assert not (libraries / "cudnn").is_symlink()


def sum_in(dtype, terms, lost=0):
    """A linear unit over many inputs, and what a kernel gives that rounds after each addition."""
    linear = (Activation(Function.LINEAR),)
    weights = Weights(np.ones((1, 1, len(terms))), np.zeros((1, 1, 1)), activations=linear)
    terms = dtype.round(terms)
    total = np.zeros(1)
    for term in terms[lost:]:
        total = dtype.round(total + term)
    step = Infer(terms.reshape(1, 1, -1))
    case = case_of([Recurrent(Cell.RNN, weights)], step, options=[F.SEQUENCE_ONLY], dtype=dtype)
    return case, [{"y": total.reshape(1, 1, 1).astype(dtype.carrier)}]


def with_half_arithmetic(case):
    return as_computed(case, Arithmetic(sums_in_half=True))


def verdict(case, results):
    return compare(case, results, lambda tensors: tensors).verdict


def test_a_sum_kept_in_float16_is_wrong_only_where_sums_are_float32():
    # Each small term is lost beside the first.
    case, results = sum_in(DType.FLOAT16, np.array([1, *[2.0**-11] * 127]))
    assert verdict(case, results) is Verdict.MISMATCH
    assert verdict(with_half_arithmetic(case), results) is Verdict.AGREE


def test_half_arithmetic_still_shows_a_lost_term():
    for lost, wanted in enumerate([Verdict.AGREE, Verdict.MISMATCH]):
        case, results = sum_in(DType.FLOAT16, np.linspace(1, 0.5, 8), lost)
        assert verdict(with_half_arithmetic(case), results) is wanted


@pytest.mark.parametrize("dtype", [DType.FLOAT16, DType.BFLOAT16])
def test_half_arithmetic_outlasts_a_change_of_script(dtype):
    case = case_of([layer(Cell.GRU)], infer(1), dtype=dtype)
    marked = with_half_arithmetic(case)
    assert precision_of(marked).summation > precision_of(case).summation
    assert with_half_arithmetic(case) is marked
    assert precision_of(as_computed(marked, Arithmetic())) == precision_of(case)
    assert precision_of(attrs.evolve(marked, script=(infer(2),))) == precision_of(marked)


def test_half_arithmetic_leaves_float32_alone():
    case = case_of([layer(Cell.GRU)], infer(1))
    assert with_half_arithmetic(case) is case
