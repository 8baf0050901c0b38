"""For the runtimes that load an ONNX model only from a file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os
    import tempfile


def saved(model: Any) -> str:
    path = os.path.join(tempfile.gettempdir(), f"model-{os.getpid()}.onnx")
    with open(path, "wb") as file:
        file.write(model.SerializeToString())
    return path
