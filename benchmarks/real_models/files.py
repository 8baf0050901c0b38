"""Download the models, and export them with the tools that their users take."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import attrs

CACHE = Path.home() / ".cache/seqfuzz-models"
_HERE = Path(__file__).parent

# Each exporter needs its own release of transformers. They see everything else in seqfuzz's own.
_SITES = {
    "onnx": (
        *("optimum-onnx==0.1.0", "optimum==2.1.0", "transformers==4.57.6"),
        *("tokenizers==0.22.2", "huggingface-hub==0.36.2"),
    ),
    "ir": (
        *("optimum-intel==2.4.0", "optimum==2.3.1", "transformers==5.15.1", "nncf==3.4.0"),
        *("tokenizers==0.22.2", "huggingface-hub<2", "httpx", "httpcore", "pydot", "pyparsing"),
        *("scikit-learn", "joblib", "narwhals", "threadpoolctl"),
    ),
    "silero": ("silero-vad==6.3",),
}
_QUIET = dict.fromkeys(
    ("HF_HUB_DISABLE_TELEMETRY", "NNCF_CI", "OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY"),
    "1",
)


@attrs.frozen
class Model:
    name: str
    repository: str = ""
    task: str = ""
    flags: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return CACHE / self.name

    @property
    def source(self) -> str:
        return str(self.folder / ("source" if self.repository else "source.jit::_model"))

    @property
    def artifacts(self) -> list[Path]:
        types = ("float32", "float16", "int8", "int4")
        files = (self.folder / f"{kind}.{suffix}" for suffix in ("onnx", "xml") for kind in types)
        return [file for file in files if file.exists()]


MODELS = (
    Model("distilgpt2", "distilbert/distilgpt2", "text-generation-with-past"),
    Model("whisper", "openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    Model("t5", "google-t5/t5-small", "text2text-generation-with-past"),
    Model("smollm", "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    # It takes each chunk of 512 samples after the last 64 of the one before.
    Model("silero", flags=("--constant=sr=16000", "--axis=input.1=576")),
)


def prepare(model: Model) -> None:
    if (model.folder / "exported").exists():
        return
    model.folder.mkdir(parents=True, exist_ok=True)
    if model.repository:
        os.environ.update(_QUIET)
        from huggingface_hub import snapshot_download

        wanted = ["config.json", "generation_config.json", "model.safetensors"]
        snapshot_download(model.repository, local_dir=model.source, allow_patterns=wanted)
    else:
        data = _site("silero") / "silero_vad/data"
        shutil.copy(data / "silero_vad.jit", model.folder / "source.jit")
        shutil.copy(data / "silero_vad_16k_op15.onnx", model.folder / "float32.onnx")
    for kind in ("onnx", "ir"):
        script = [sys.executable, _HERE / f"to_{kind}.py", model.source, model.task, model.folder]
        settings = {"PYTHONPATH": str(_site(kind)), "HF_HUB_OFFLINE": "1", **_QUIET}
        subprocess.run(list(map(str, script)), check=True, env=os.environ | settings, stdout=2)
        shutil.rmtree(model.folder / kind, ignore_errors=True)
    (model.folder / "exported").touch()


def _site(name: str) -> Path:
    if not (folder := CACHE / f"{name}-site").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*pip, str(folder), *_SITES[name]], check=True)
    return folder
