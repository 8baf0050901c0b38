"""The faults to look for: planted ones, and real ones that the corpus has an entry for."""

import contextlib
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import attrs

from benchmarks.planted.planted_faults import load_faults
from seqfuzz.fuzz.installation.selection import parse_interpreter
from seqfuzz.oracles.process.pool import WorkerSettings

PLANTED = Path(__file__).parent.parent / "planted"


@attrs.frozen
class Subject:
    """One installation of one route, and the faults in it."""

    group: str
    route: str
    seconds: float  # The CPU time after which a fault counts as not found.
    planted: str = ""
    entries: tuple[str, ...] = ()  # Ids of real faults. A campaign for these gets no corpus.
    environment: str | None = None
    inside: str = ""  # The entry in whose trigger a planted fault lies.
    is_timed: bool = False  # Whether the campaign has a duration, which limits its shrinking.

    @property
    def faults(self) -> tuple[str, ...]:
        return self.entries or (self.planted,)

    @contextlib.contextmanager
    def settings(self) -> Iterator[WorkerSettings]:
        if not self.planted:
            yield parse_interpreter(self.environment)
            return
        with tempfile.TemporaryDirectory() as folder:
            python = Path(folder, "python")
            variables = f"PLANT={self.planted} PYTHONPATH={shlex.quote(str(PLANTED))}"
            python.write_text(f'#!/bin/sh\n{variables} exec {shlex.quote(sys.executable)} "$@"\n')
            python.chmod(0o755)
            yield WorkerSettings(str(python))


# The old releases are in environments of these names.
RELEASES = {
    "old-openvino": "openvino==2026.1.0",
    "old-onnx": "onnx==1.20.1",
    "old-keras": "keras==3.9.2",
    "openvino-2026.3": "openvino==2026.3.0",
    "onnxruntime-1.27": "onnxruntime==1.27.0",
}

_CORE = {
    "openvino": ("383f9a27", "ebba6dc5", "fa2b8645"),
    "onnx/openvino": ("320f5f6e", "a5d64e7d"),
    "onnx/onnxruntime": ("b006f50d", "709e13bf"),
    "keras": ("39bf6532",),
}
_OTHER = {
    "keras-jax": ("34ea53d5",),
    "keras-torch": ("92b5afed",),
    "torch/onnx-torchscript/onnxruntime": ("33af0750",),
    "torch/ov-convert/openvino": ("2521b7b8",),
    "tf-keras/tflite/litert": ("fa5d85f5",),
    "flatbuffer/tflite-micro": ("f2ad316f",),
    "flatbuffer/litert": ("d49f7579",),
    "torch/pytorch-to-returnn": ("3186779e", "cacae53c"),
    "onnx/reference": ("d147baee", "abac36c9", "f3b0e8e7", "809001f3"),
}
_OLD = {
    "old-openvino": ("onnx/openvino", "660c7d0b"),
    "old-onnx": ("onnx/reference", "8aceb71b"),
    "old-keras": ("keras-jax", "954c9261"),
}
# Bugs of caches and serving loops, which were known before seqfuzz could draw them.
_DEPLOYED = {
    ("torch/ov-convert/openvino", None): ("40e23244",),
    ("openvino-paged", None): ("65cdd7ba",),
    ("openvino", None): ("d45d917d",),
    ("onnx/openvino", None): ("4b44d17e",),
    ("onnx/onnxruntime", None): ("dee20690", "2fe0958a"),
    ("torch/export", None): ("d5169638",),
    ("onnx/onnxruntime-genai", None): ("6ca9f4dd",),
    ("torch/onnx-torchscript/onnxruntime", None): ("7655b0c4",),
    ("onnx/openvino", "openvino-2026.3"): ("0f8bbd4c",),
    ("onnx/onnxruntime", "onnxruntime-1.27"): ("bc85058e",),
}

SUBJECTS = (
    *(
        Subject(fault.group, fault.route, 60, name, inside=fault.inside)
        for name, fault in load_faults().items()
    ),
    *(Subject("core", route, 120, entries=ids) for route, ids in _CORE.items()),
    *(Subject("other", route, 120, entries=ids) for route, ids in _OTHER.items()),
    *(Subject("old", route, 120, "", (entry,), name) for name, (route, entry) in _OLD.items()),
    *(
        Subject("deployed", route, 600, "", ids, name, is_timed=True)
        for (route, name), ids in _DEPLOYED.items()
    ),
)
