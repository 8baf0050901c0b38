"""Faults for `make bench-power`, each modelled on a kind of bug that runtimes have had.

They see only what a runtime sees: its models, tensors and calls. Nothing here imports seqfuzz.
"""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

Plant = Callable[[Any], None]  # It gets the runtime's module.

_GROUPS = {
    **dict.fromkeys(("in_onnxruntime", "in_openvino", "in_torch"), "planted"),
    **dict.fromkeys(("in_keras", "in_litert"), "planted"),
    "in_serving": "serving",
    "held_out": "held-out",
    "inside": "inside",
    "inside_held_out": "inside-held-out",
}
_MODULES = {
    "onnx/onnxruntime": "onnxruntime",
    "onnx/openvino": "openvino",
    "onnx/reference": "onnx.reference",
    "openvino": "openvino",
    "openvino-paged": "openvino",
    "torch": "torch",
    "keras": "keras",
    "flatbuffer/litert": "ai_edge_litert.interpreter",
    "keras-openvino": "keras",
    "keras/tflite/tflite-micro": "tflite_micro",
}


@dataclasses.dataclass(frozen=True)
class Fault:
    route: str
    plant: Plant
    inside: str = ""  # The corpus entry whose whole trigger it needs, though it is another bug.

    @property
    def module(self) -> str:
        return _MODULES[self.route]

    @property
    def group(self) -> str:
        return _GROUPS[self.plant.__module__.rpartition(".")[2]]


_faults: dict[str, Fault] = {}


def fault(route: str, inside: str = "") -> Callable[[Plant], Plant]:
    def register(plant: Plant) -> Plant:
        _faults[plant.__name__] = Fault(route, plant, inside)
        return plant

    return register


def load_faults() -> dict[str, Fault]:
    for name in _GROUPS:
        importlib.import_module(f"{__name__}.{name}")
    return _faults


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated function in place of `owner.name`. It gets the real one first."""
    real = getattr(owner, name)

    def replace(planted: Callable[..., Any]) -> None:
        @functools.wraps(real)
        def replacement(*arguments: Any, **keywords: Any) -> Any:
            return planted(real, *arguments, **keywords)

        setattr(owner, name, replacement)

    return replace
