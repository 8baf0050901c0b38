"""What the stages of a route declare, and the interface of a builder and of a runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import ClassVar

import attrs
import numpy as np

from seqfuzz.oracles.reference import Tensors
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.case import Case, State
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.layers import GATES, Cell, GateOrder
from seqfuzz.strategies.script import Infer


class Device(StrEnum):
    CPU = "CPU"
    GPU = "GPU"


@attrs.frozen
class Limit:
    """A documented limit: the stage cannot take a case that has all of `features`."""

    features: Features
    reason: str
    device: Device | None = None  # None for every device.


def lacks(reason: str, *features: Feature, device: Device | None = None) -> tuple[Limit, ...]:
    """One limit for each of the features."""
    return tuple(Limit(frozenset({feature}), reason, device) for feature in features)


def lacks_together(reason: str, *features: Feature) -> tuple[Limit, ...]:
    """One limit for the combination of the features."""
    return (Limit(frozenset(features), reason),)


@attrs.frozen
class Stage:
    name: str
    modules: tuple[str, ...]  # What its code imports, and whose versions a finding records.
    limits: tuple[Limit, ...] = ()
    switches: tuple[Feature, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()  # Set before any import.


class Builder(ABC):
    """Writes a case as straight-line code that binds `model`, in the format named by its stage.

    Only validated numbers and names from enums may go into the text. Arrays go beside it.
    """

    stage: ClassVar[Stage]
    imports: ClassVar[tuple[str, ...]]
    # Whether the model keeps its own state. If not, each state is an input and an output.
    holds_state: ClassVar[bool] = False
    # Whether building runs the code under test. If not, an error there is our own.
    is_tested: ClassVar[bool] = True

    def __init__(self, case: Case) -> None:
        self.case = case
        self.lines: list[str] = []
        self.arrays: Tensors = {}
        self.fed: Tensors = {}  # Inputs that are the same in every inference.
        self.outputs: list[str] = []

    @abstractmethod
    def write(self) -> None:
        """Fill in `lines`, `arrays`, `fed` and `outputs`."""

    def feeds(self, infer: Infer) -> Tensors:
        """The inputs that differ between inferences."""
        feeds = {"x": self.typed(self.present("x", infer.x)["x"])}
        if infer.lengths is not None and not self.has(F.CONSTANT_LENGTHS):
            feeds["lengths"] = infer.lengths.astype(np.int32)
        return feeds

    @abstractmethod
    def present(self, name: str, values: Array) -> Tensors:
        """Turn one of the reference's tensors into the model's names and layout."""

    def present_all(self, tensors: Tensors) -> Tensors:
        parts = (self.present(name, values) for name, values in tensors.items())
        return {name: values for part in parts for name, values in part.items()}

    @property
    def carried(self) -> bool:
        """Whether the caller passes each inference's final state on to the next."""
        return self.has(F.STATEFUL) and not self.holds_state

    def has(self, option: Feature) -> bool:
        return option in self.case.options

    def typed(self, values: Array) -> Array:
        """Convert to the type in which the model takes its values."""
        dtype = self.case.model.dtype
        return np.ascontiguousarray(dtype.round(values), dtype.carrier)

    def array(self, name: str, values: Array) -> str:
        """Make `values` available to the code under `name`, in the model's type."""
        self.arrays[name] = self.typed(values)
        return name

    def initial(self, state: State) -> Tensors:
        presented = self.present(state.name, state.initial)
        return {name: self.typed(values) for name, values in presented.items()}


@attrs.frozen
class Runtime:
    """A file whose functions and classes are pasted into programs, and how to call them.

    The file defines `find_gpu()`, which returns the GPU's name or raises with the reason.
    """

    stage: Stage
    source: str  # The file's path.
    open: Callable[[Builder, Device], str]  # Code that binds `session`, given `model`.
    device_environment: Mapping[Device, Mapping[str, str]] = attrs.field(factory=dict, hash=False)
    needs_cuda: bool = True
    cleanup: str = ""  # Run by a worker between cases.
    cause: str = r"(.+)"  # Its group finds the root cause in the text of an exception.


def stack_gates(values: Array, cell: Cell, order: GateOrder) -> Array:
    """Reorder [gate, hidden, ...] and join the two axes, as frameworks store their weights."""
    return np.concatenate([values[GATES[cell].index(gate)] for gate in order[cell]])


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Write a call. Arguments are code; keywords are values, left out where they are None."""
    written = [f"{key}={value!r}" for key, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*map(str, arguments), *written])})".replace("'", '"')


def mapping(items: Mapping[str, str]) -> str:
    """Write a dict whose values are code."""
    return "{" + ", ".join(f'"{key}": {code}' for key, code in items.items()) + "}"
