"""What a user's model is, and what it takes and returns."""

from collections.abc import Mapping
from enum import StrEnum, auto

import attrs

from seqfuzz.strategies.arrays import Array, Shape

Dim = int | str  # A size, or the name of an axis.
PAST, TOTAL = "past", "total"  # The time steps before a call, and with it.

DTYPES = (
    *("float16", "float32", "float64", "bool"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


class Format(StrEnum):
    ONNX = auto()
    OPENVINO = auto()
    TFLITE = auto()
    KERAS = auto()
    PT2 = auto()
    TORCH_FACTORY = auto()
    KERAS_FACTORY = auto()

    @property
    def is_factory(self) -> bool:
        return self in (Format.TORCH_FACTORY, Format.KERAS_FACTORY)

    @property
    def works_in_place(self) -> bool:
        """Whether the model's own code may write to its inputs, or return its buffers."""
        return self in (Format.PT2, Format.TORCH_FACTORY)


@attrs.frozen
class Source:
    """A file, a factory, or a small ONNX model as text."""

    format: Format
    path: str = ""  # Of a factory: package.module:function.
    sha256: str = ""  # Of the files, or of the weights that the factory gives.
    text: tuple[str, ...] = ()


class Role(StrEnum):
    VALUES = auto()
    TOKENS = auto()
    LENGTHS = auto()
    MASK = auto()
    POSITIONS = auto()
    BEAMS = auto()
    CONSTANT = auto()
    STATE = auto()

    @property
    def is_drawn(self) -> bool:
        """The values of the others follow from the calls so far."""
        return self in (Role.VALUES, Role.TOKENS, Role.LENGTHS, Role.MASK)


class Rounding(StrEnum):
    """The coarsest arithmetic in a model."""

    FLOAT32 = auto()
    FLOAT16 = auto()
    BFLOAT16 = auto()
    INT8 = auto()


@attrs.frozen(eq=False)
class Port:
    name: str
    dtype: str
    shape: tuple[Dim, ...]
    role: Role = Role.VALUES
    low: float = -1.0
    high: float = 1.0
    constant: Array | None = None
    fed_by: str = ""  # Of a state: the output that holds its next value.
    bound: Dim = 0  # Of lengths: what they are lengths along.
    random: bool = False  # Of an output: whether a random operator leads to it.

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    def shape_at(self, sizes: Mapping[str, int]) -> Shape:
        return tuple(sizes[dim] if isinstance(dim, str) else dim for dim in self.shape)

    def axis(self, name: str) -> int | None:
        return self.shape.index(name) if name and name in self.shape else None


@attrs.frozen
class Axis:
    low: int
    high: int
    steady: bool = False  # Whether a state has it, so that only a restart can change it.


@attrs.frozen(eq=False)
class Interface:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]  # Their shapes name only the batch and the time axis.
    axes: dict[str, Axis]
    batch: str = ""
    time: str = ""
    holds_state: bool = False
    variables: tuple[str, ...] = ()  # The held state that can be read, set and reset.
    rounding: Rounding = Rounding.FLOAT32

    def having(self, role: Role) -> list[Port]:
        return [port for port in self.inputs if port.role is role]

    @property
    def drawn(self) -> list[Port]:
        return [port for port in self.inputs if port.role.is_drawn]

    @property
    def is_stateful(self) -> bool:
        return self.holds_state or bool(self.having(Role.STATE))

    def steps_in(self, sizes: Mapping[str, int]) -> int:
        """How many time steps a call with these sizes takes."""
        if self.time:
            return sizes[self.time]
        counting = (*self.having(Role.POSITIONS), *self.having(Role.TOKENS))
        return next((p.shape_at(sizes)[-1] for p in counting if p.shape), 1)

    def with_input(self, port: Port) -> "Interface":
        inputs = (port if old.name == port.name else old for old in self.inputs)
        return attrs.evolve(self, inputs=tuple(inputs))
