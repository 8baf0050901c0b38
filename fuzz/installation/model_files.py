"""From what the user typed to a model's files, and from a stored entry back to them."""

import hashlib
import json
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import attrs

from seqfuzz.fuzz.errors import BadInput, BrokenEntry, CannotRun
from seqfuzz.oracles.user_model.graphs import reading
from seqfuzz.oracles.user_model.graphs.reading import BadModel
from seqfuzz.strategies.text import one_line
from seqfuzz.strategies.user_model.case import FACTORY
from seqfuzz.strategies.user_model.interface import Format, Source

_SUFFIXES = {
    ".onnx": Format.ONNX,
    ".xml": Format.OPENVINO,
    ".tflite": Format.TFLITE,
    ".keras": Format.KERAS,
    ".pt2": Format.PT2,
}
_TAKEN = "check takes .onnx, OpenVINO's .xml, .tflite, .keras, .pt2, or package.module:factory"
_PICKLE = "Such a file is a pickle. Save it with torch.export.save, or load it in a factory."
_INSTEAD = {
    **dict.fromkeys((".pt", ".pth", ".pkl", ".ckpt"), _PICKLE),
    ".h5": 'Save it with model.save("model.keras"), or load it in a factory.',
    ".bin": "For OpenVINO, name the .xml file beside it.",
}


def find_source(text: str) -> Source:
    """The path is absolute. A factory is taken for torch's, until it has been called."""
    path = Path(text).expanduser()
    if not os.path.exists(path) and FACTORY.fullmatch(text):
        return Source(Format.TORCH_FACTORY, text)
    if not os.path.exists(path):
        factory = " A factory is package.module:function, without slashes." * (":" in text)
        raise BadInput(one_line(f"{text} does not exist.{factory}"))
    if not path.is_file() or path.suffix.lower() not in _SUFFIXES:
        advice = _INSTEAD.get(path.suffix.lower(), "")
        raise BadInput(one_line(f"{text} is no model file: {_TAKEN}. {advice}"))
    kind = _SUFFIXES[path.suffix.lower()]
    try:
        files = [path, *_companions(path, kind)]
    except BadModel as error:
        raise BadInput(one_line(f"{text}: {error}")) from None
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as content:
            while block := content.read(2**20):
                digest.update(block)
    return Source(kind, os.path.abspath(path), digest.hexdigest())


def for_storing(source: Source) -> Source:
    """Within the working folder, a path is kept relative, so that it holds in another clone."""
    path = Path(source.path)
    if source.format.is_factory or not path.is_relative_to(Path.cwd()):
        return source
    return attrs.evolve(source, path=str(path.relative_to(Path.cwd())))


def find_again(stored: Source, named: Sequence[Source]) -> Source:
    """A stored path counts only if the file has the stored hash. A factory has to be named."""
    if stored.text:
        return stored
    if stored.format.is_factory:
        if not any(source.path == stored.path for source in named):
            raise CannotRun(f"it runs the factory {stored.path}: allow that with --model")
        return stored
    for source in named:
        if (source.format, source.sha256) == (stored.format, stored.sha256):
            return source
    try:
        found = find_source(os.path.abspath(stored.path))
    except (BadInput, OSError, ValueError):
        raise BrokenEntry(f"its model {stored.path} is not here: name it with --model") from None
    if (found.format, found.sha256) != (stored.format, stored.sha256):
        raise BrokenEntry(f"its model {stored.path} has changed: name the old one with --model")
    return found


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
    if "Could not locate" in problem or "could not be deserialized" in problem:
        return f"{problem} For layers of your own, write a factory that loads the file."
    return problem
