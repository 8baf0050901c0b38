"""The session for a Keras model, on any backend."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.stage import AFTER_A_COLON, Device, lacks
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import numpy as np

Call = Callable[[Tensors], Any]


class Session:
    def __init__(self, model: Any, run: Call, states: dict[str, Any]) -> None:
        self.model, self.run, self.states = model, run, states

    def infer(self, feeds: Tensors) -> Tensors:
        return {name: np.asarray(result) for name, result in self.run(feeds).items()}

    def query(self) -> Tensors:
        return {name: state.numpy() for name, state in self.states.items()}

    def set(self, name: str, value: Array) -> None:
        self.states[name].assign(value)

    def reset(self, name: str) -> None:
        self.set(name, np.zeros(self.states[name].shape))

    def reset_all(self) -> None:
        for layer in self.model.layers:
            if getattr(layer, "stateful", False):
                layer.reset_states()


def open_with(builder: Builder, run: str) -> str:
    return f"session = Session(model, {run}, {'states' if builder.has(F.STATEFUL) else '{}'})"


LIMITS = (
    *lacks("Keras ignores keys that are not inputs, with a warning", F.EXTRA_INPUT),
    *lacks(
        "predict_on_batch returns host arrays, which do not prove where it ran",
        F.PREDICT,
        device=Device.GPU,
    ),
)
# Keras puts the cause in bold, TensorFlow above the node's name, and tf-keras below the layer's.
CAUSE = (
    r"(?s:.*\x1b\[1m\s*|.*\n\s*(?=\w[^\n]*\s+\[\[)|.*Exception encountered when calling[^\n]*\s+)?"
    r"([^\n\x1b]+)"
    # JAX goes on about each state that differs. Only the way in which types do is the same for
    # every cell.
    r"(?:(?<=structure, but they differ:)"
    rf"|(?<=differ:)\s+.*?, so ([^\n;.]+)|{AFTER_A_COLON})"
)
CLEANUP = "import keras; keras.backend.clear_session(free_memory=False)"
