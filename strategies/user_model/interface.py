"""What a user's model is, and what it takes and returns."""

import math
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
    TORCHSCRIPT = auto()
    HUGGING_FACE = auto()

    @property
    def is_factory(self) -> bool:
        return self in (Format.TORCH_FACTORY, Format.KERAS_FACTORY)

    @property
    def works_in_place(self) -> bool:
        """Whether the model's own code may write to its inputs, or return its buffers."""
        return self in (Format.PT2, Format.TORCH_FACTORY, Format.TORCHSCRIPT)


@attrs.frozen
class Source:
    """A file, a folder, a factory, or a small ONNX model as text."""

    format: Format
    path: str = ""  # Of a factory: package.module:function.
    sha256: str = ""  # Of the files, or of the weights that the factory gives.
    text: tuple[str, ...] = ()
    part: str = ""  # A signature, a submodule, or one half of an encoder-decoder.
    linked: tuple[str, ...] = ()  # Its files of external data, if any of them is a link.


class Role(StrEnum):
    VALUES = auto()
    TOKENS = auto()
    LENGTHS = auto()
    MASK = auto()
    POSITIONS = auto()
    BEAMS = auto()
    FILLED = auto()  # How many tokens the stream has, with this call's.
    STARTED = auto()  # Whether an earlier call has filled the cache.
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


@attrs.frozen
class Compression:
    """How a model's weights are stored, if not in float32."""

    kind: str  # The coarsest type among them.
    error: float  # Of a weight, as a share of the typical one's size.
    activations: bool = False  # Whether it quantises those too.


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
    bound: Dim = 0  # Of lengths: what they are lengths along. Of a mask: the size it is padded to.
    random: bool = False  # Of an output: whether a random operator leads to it.
    logits: bool = False  # Of an output.
    steady: bool = False  # Whether a stream's first call settles it, as with an encoder's output.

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
    compression: Compression | None = None
    resets: bool = False  # Whether held state that cannot be read can at least be reset.
    room: int = 0  # The most positions in a stream, if anything but a table says so.
    pads_left: bool = False
    pads_right: bool = True
    skips_padding: bool = False  # Whether positions count only the tokens.
    chunked_rows: int | None = None  # The most rows that can take several steps on top of a past.
    # The time axis of each state and variable that grows. None if a state cannot be taken back.
    growing: dict[str, int] | None = None

    def having(self, role: Role) -> list[Port]:
        return [port for port in self.inputs if port.role is role]

    @property
    def drawn(self) -> list[Port]:
        return [port for port in self.inputs if port.role.is_drawn]

    @property
    def is_stateful(self) -> bool:
        return self.holds_state or bool(self.having(Role.STATE))

    @property
    def can_reset(self) -> bool:
        return self.resets or bool(self.variables)

    @property
    def can_reorder(self) -> bool:
        if self.holds_state:
            return bool(self.having(Role.BEAMS))
        return all(self.batch in port.shape for port in self.having(Role.STATE))

    @property
    def decodes(self) -> bool:
        """Whether it takes a prompt, and then mostly one step at a time."""
        cached = any(PAST in port.shape or port.role is Role.FILLED for port in self.inputs)
        return cached or bool(self.holds_state and self.having(Role.TOKENS))

    @property
    def mask(self) -> Port | None:
        """The one that says which of the stream's own steps are padding."""
        return next((port for port in self.having(Role.MASK) if not port.steady), None)

    @property
    def longest_stream(self) -> float:
        filled = [port.high for port in self.having(Role.FILLED)]
        # Where a call begins says less than how far it may go.
        each = (port for port in self.having(Role.POSITIONS) if len(port.shape) > 1 or not filled)
        limits = (*filled, *(port.high + 1 for port in each))
        return min((self.room or math.inf, *limits))

    def length(self, steps: int) -> int:
        """In positions. For a model that takes sound in frames, its shortest call is one."""
        return steps // self.axes[self.time].low if self.time else steps

    def takes_chunks(self, sizes: Mapping[str, int]) -> bool:
        return self.chunked_rows is None or sizes.get(self.batch, 1) <= self.chunked_rows

    def time_axis(self, port: Port) -> int:
        """Of a mask or of positions."""
        return next((a for a in map(port.axis, (TOTAL, self.time)) if a is not None), -1)

    def steps_in(self, sizes: Mapping[str, int]) -> int:
        """How many time steps a call with these sizes takes."""
        if self.time:
            return sizes[self.time]
        counting = (*self.having(Role.POSITIONS), *self.having(Role.TOKENS))
        return next((p.shape_at(sizes)[-1] for p in counting if p.shape), 1)

    def with_input(self, port: Port) -> "Interface":
        inputs = (port if old.name == port.name else old for old in self.inputs)
        return attrs.evolve(self, inputs=tuple(inputs))


@attrs.frozen(eq=False)
class Counterpart:
    """The model that an artifact was made from. Each table has the artifact's names as keys."""

    source: Source
    interface: Interface
    inputs: dict[str, str]  # Those that are drawn. Each side derives its others itself.
    outputs: dict[str, str]
    states: dict[str, str] = attrs.field(factory=dict)  # With variables, in the source's order.
