"""From what the user typed to a model's files, and from a stored entry back to them."""

import contextlib
import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import attrs

from seqfuzz.fuzz.errors import BadInput, BrokenEntry, CannotRun
from seqfuzz.oracles.user_model.graphs import reading
from seqfuzz.oracles.user_model.graphs.reading import BadModel
from seqfuzz.strategies.text import listed, one_line
from seqfuzz.strategies.user_model.case import FACTORY, UserCase
from seqfuzz.strategies.user_model.interface import Format, Source

_SUFFIXES = {
    ".onnx": Format.ONNX,
    ".xml": Format.OPENVINO,
    ".tflite": Format.TFLITE,
    ".keras": Format.KERAS,
    ".pt2": Format.PT2,
}
_TAKEN = (
    "check takes .onnx, OpenVINO's .xml, .tflite, .keras, .pt2, TorchScript, "
    "a Hugging Face model's folder, or package.module:factory"
)
PART = "::"
_WITH_PARTS = (Format.TFLITE, Format.TORCHSCRIPT, Format.HUGGING_FACE)
_PICKLE = (
    "Such a file is a pickle. Save it with torch.export or torch.jit, or load it in a factory."
)
_INSTEAD = {
    **dict.fromkeys((".pt", ".pth", ".pkl", ".ckpt"), _PICKLE),
    ".h5": 'Save it with model.save("model.keras"), or load it in a factory.',
    ".bin": "For OpenVINO, name the .xml file beside it.",
}


def find_source(text: str) -> Source:
    """The path is absolute. A factory is taken for torch's, until it has been called."""
    path, part = Path(text).expanduser(), ""
    if not os.path.exists(path) and FACTORY.fullmatch(text):
        return Source(Format.TORCH_FACTORY, text)
    if not os.path.exists(path) and PART in text:
        text, _, part = text.rpartition(PART)
        path = Path(text).expanduser()
    if not os.path.exists(path):
        factory = " A factory is package.module:function, without slashes." * (":" in text)
        raise BadInput(one_line(f"{text} does not exist.{factory}"))
    if (kind := _format_of(path)) is None:
        advice = _INSTEAD.get(path.suffix.lower(), "")
        raise BadInput(one_line(f"{text} is no model file: {_TAKEN}. {advice}"))
    if part and kind not in _WITH_PARTS:
        raise BadInput(one_line(f"{text} has no parts, so leave out {PART}{part}"))
    try:
        files = _in_folder(path) if path.is_dir() else [path, *_companions(path, kind)]
    except BadModel as error:
        raise BadInput(one_line(f"{text}: {error}")) from None
    data = files[1:] if kind is Format.ONNX else []
    is_linked = any(file.is_symlink() for file in (path, *data))
    linked = tuple(str(file.relative_to(path.parent)) for file in data if is_linked)
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as content:
            while block := content.read(2**20):
                digest.update(block)
    return Source(kind, os.path.abspath(path), digest.hexdigest(), part=part, linked=linked)


def _format_of(path: Path) -> Format | None:
    if path.is_dir():
        return Format.HUGGING_FACE if (path / "config.json").is_file() else None
    if not path.is_file() or path.suffix.lower() in _SUFFIXES:
        return _SUFFIXES.get(path.suffix.lower()) if path.is_file() else None
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            return Format.TORCHSCRIPT
    return None


def _in_folder(folder: Path) -> list[Path]:
    weights = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    if not weights:
        exported = sorted(f.name for f in folder.iterdir() if f.suffix.lower() in _SUFFIXES)
        advice = f" Name the file that you mean: {listed(exported)}." if exported else ""
        raise BadModel(f"it has a config.json, but no .safetensors file of weights.{advice}")
    for file in weights:
        _companions(file, Format.HUGGING_FACE)
    return [folder / "config.json", *weights]


def for_storing(source: Source) -> Source:
    """Within the working folder, a path is kept relative, so that it holds in another clone."""
    path = Path(source.path)
    if source.format.is_factory or not path.is_relative_to(Path.cwd()):
        return source
    return attrs.evolve(source, path=str(path.relative_to(Path.cwd())))


def find_again(stored: Source, named: Sequence[Source]) -> Source:
    """A stored path counts only if the file has the stored hash. Code has to be named."""
    if stored.text:
        return stored
    if stored.format.is_factory:
        if not any(source.path == stored.path for source in named):
            raise CannotRun(f"it runs the factory {stored.path}: allow that with --model")
        return stored
    same = (s for s in named if (s.format, s.sha256) == (stored.format, stored.sha256))
    if (found := next(same, None)) is None:
        if stored.format is Format.TORCHSCRIPT:
            raise CannotRun(f"it runs the program {stored.path}: allow that with --model")
        try:
            found = find_source(os.path.abspath(stored.path))
        except (BadInput, OSError, ValueError):
            problem = f"its model {stored.path} is not here: name it with --model"
            raise BrokenEntry(problem) from None
    if (found.format, found.sha256) != (stored.format, stored.sha256):
        raise BrokenEntry(f"its model {stored.path} has changed: name the old one with --model")
    return attrs.evolve(found, part=stored.part)


def with_paths(case: UserCase, change: Callable[[Source], Source]) -> UserCase:
    """`change` is applied to its model, and to that one's source."""
    against = case.against and attrs.evolve(case.against, source=change(case.against.source))
    return attrs.evolve(case, source=change(case.source), against=against)


def _companions(path: Path, kind: Format) -> list[Path]:
    """The model's other files. This also refuses what no runtime would give a clear word on."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise BadModel("it is empty")
    if start.startswith(b"version https://git-lfs"):
        raise BadModel("it is a Git LFS pointer, and not the model: run `git lfs pull`")
    if kind is Format.ONNX:
        return reading.data_files(reading.read(path), path.parent)
    if kind is Format.OPENVINO:
        return _weights_of_ir(path)
    if kind is Format.TFLITE and start[4:8] != b"TFL3":
        raise BadModel("it is not a TFLite model")
    if kind in (Format.KERAS, Format.PT2):
        _check_archive(path, kind)
    return []


def _check_archive(path: Path, kind: Format) -> None:
    wanted = "config.json" if kind is Format.KERAS else "archive_format"
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.rpartition("/")[2] for name in archive.namelist()]
    except zipfile.BadZipFile:
        raise BadModel(f"it is not a {path.suffix} archive, or it is cut short") from None
    if wanted not in names:
        saver = "model.save" if kind is Format.KERAS else "torch.export.save"
        raise BadModel(f"it is a zip file, but not one that today's {saver} writes")


def _weights_of_ir(path: Path) -> list[Path]:
    try:
        net = ElementTree.parse(path).getroot()
        stored = (data.attrib for data in net.iter("data") if "offset" in data.attrib)
        end = max((int(data["offset"]) + int(data.get("size", 0)) for data in stored), default=0)
    except (ElementTree.ParseError, ValueError) as error:
        raise BadModel(f"it is not valid XML, or it is cut short: {error}") from None
    if net.tag != "net":
        raise BadModel(f"it is not OpenVINO IR: its root element is {json.dumps(net.tag)}")
    weights = path.with_suffix(".bin")
    if end and not weights.is_file():
        raise BadModel(f"its weights {weights} are missing")
    if end and (size := weights.stat().st_size) < end:
        raise BadModel(f"its weights {weights} are cut short: {size:,} of {end:,} bytes")
    return [weights] if end else []


def load_advice(problem: str) -> str:
    if "safe_mode" in problem or "Lambda" in problem:
        return "a Lambda layer in it is pickled code. If you trust the file, give --allow-pickle."
    if "safetensors" in problem and "no file named" in problem:
        return "its weights are a pickle. If you trust the folder, give --allow-pickle."
    if "Could not locate" in problem or "could not be deserialized" in problem:
        return f"{problem} For layers of your own, write a factory that loads the file."
    return problem
