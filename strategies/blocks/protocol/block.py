"""What every block is. Its shapes, refitting and cropping follow from the axes of its arrays.

A block is a frozen attrs class. An array field names its axes: `Annotated[Array, "output input"]`.
`batch` and `input` are the sizes of what enters the block, `one` is 1, and any other axis has the
size that the first array with it has. A field `initial_<letter>` is a state, with None for zeros.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum, auto
from typing import Any, ClassVar, Self, TypeVar, get_args

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, Shape, fit, require_shape
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import F, Feature, Features

T = TypeVar("T")
AxisNames = tuple[str, ...]

WIDE_FROM = 15
_STATE = "initial_"


class Axis(Enum):
    """What an axis of the tensor between two blocks holds, wherever it has been moved."""

    TIME = auto()
    BATCH = auto()
    FEATURE = auto()
    UNIT = auto()  # Added, with the size 1.


Axes = tuple[Axis, ...]
SEQUENCE: Axes = (Axis.TIME, Axis.BATCH, Axis.FEATURE)


class Block:
    widths: ClassVar[AxisNames] = ()  # The axes that make it `wide`, and that shrinking crops.
    is_timed: ClassVar[bool] = False  # Whether it tells time from the batch.
    takes_padding: ClassVar[bool] = False
    takes_beams: ClassVar[bool] = False
    takes_any_rank: ClassVar[bool] = False
    may_be_empty: ClassVar[bool] = False  # Whether its weights may have an axis of size 0.

    def features(self) -> Iterator[Feature]:
        """What it has, without what that implies."""
        raise NotImplementedError

    def describe(self) -> tuple[str, list[str]]:
        """Its name, and what sets it apart."""
        raise NotImplementedError

    def output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def check(self, input_shape: Shape, where: str) -> None:
        """Raise InvalidCase if it cannot take that input. This part checks the arrays' shapes."""
        arrays = list(named_arrays(self))
        for name, values, axes in arrays:
            if not name.startswith(_STATE):
                require(values.ndim == len(axes), f"{where}.{name} needs the axes {list(axes)}")
                require(values.size or self.may_be_empty, f"{where}.{name} is empty")
        sizes = self.sizes(input_shape)
        for name, values, axes in arrays:
            if not name.startswith(_STATE):
                require_shape(values, tuple(sizes[axis] for axis in axes), f"{where}.{name}")

    def simpler(self) -> Iterator["Block"]:
        """Smaller neighbours, besides those that come from its widths and its rules."""
        return iter(())

    @property
    def oddity(self) -> int:
        """A number that `simpler` lowers, such as a window: no feature, and no array's size."""
        return 0

    @property
    def grows(self) -> bool:
        """Whether the first axis of its state can have any length."""
        return False

    @property
    def vocabulary(self) -> int:
        """Above 0 if it takes indices below that number. Only the first block can."""
        return 0

    @property
    def shortcut(self) -> int:
        """Above 0 if it also takes what went into the block that many places before: its `span`."""
        return 0

    def returns(self, state: str, options: Features) -> bool:
        """Whether an inference returns the next value of that state."""
        # A runtime keeps a cache in its own form only while that is not an output too.
        return F.STATEFUL not in options

    def accepts(self, axes: Axes) -> bool:
        return axes == SEQUENCE

    def axes_after(self, axes: Axes) -> Axes:
        return axes

    def sizes(self, input_shape: Shape) -> dict[str, int]:
        """Of each named axis. A block adds those that follow from the others."""
        return self.own_sizes() | {"one": 1, "batch": input_shape[1], "input": input_shape[-1]}

    def own_sizes(self) -> dict[str, int]:
        arrays = reversed(list(named_arrays(self)))
        return {
            a: n for _, values, axes in arrays for a, n in zip(axes, values.shape, strict=False)
        }

    def input_shape_for(self, wanted: Shape) -> Shape:
        """That shape, but with the sizes that its arrays fix."""
        own = self.own_sizes()
        if len(wanted) != len(SEQUENCE):
            return wanted
        return wanted[0], own.get("batch", wanted[1]), own.get("input", wanted[2])

    def own_widths(self) -> list[int]:
        sizes = self.own_sizes()
        return [sizes[axis] for axis in self.widths]

    @property
    def initial(self) -> dict[str, Array | None]:
        """The initial value of each state, or None where it is left to be zero."""
        return {name: getattr(self, _STATE + name) for name in _state_axes(self)}

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        axes = _state_axes(self)
        sizes = self.sizes(input_shape) if axes else {}
        return {name: tuple(sizes[axis] for axis in axes[name]) for name in self.initial}

    def with_initial(self, initial: Mapping[str, Array | None]) -> Self:
        """The states that are not named start from zeros."""
        return self.but(**{_STATE + name: initial.get(name) for name in self.initial})

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return attrs.evolve(self, **changes)  # type: ignore[misc]

    def fitted(self, input_shape: Shape) -> Self:
        """With its arrays cropped or repeated to the shapes that this input needs."""
        return self._with_sizes(self.sizes(input_shape))

    def resized(self, **sizes: int) -> Self:
        """What follows from these sizes is right again once the block is `fitted`."""
        return self._with_sizes(sizes) if sizes else self

    def with_widths(self, change: Callable[[int], int]) -> Self:
        return self.resized(**dict(zip(self.widths, map(change, self.own_widths()), strict=True)))

    def rolled(self, along: Collection[str], start: int) -> Self:
        """Rotated along those axes, so that cropping keeps the part from `start` on."""

        def roll(values: Array, axes: AxisNames) -> Array:
            places = tuple(i for i, axis in enumerate(axes[: values.ndim]) if axis in along)
            return np.roll(values, -start, places) if places else values

        return _map_arrays(self, roll)

    def _with_sizes(self, sizes: Mapping[str, int]) -> Self:
        def crop(values: Array, axes: AxisNames) -> Array:
            shape = ((1,) * len(axes) + values.shape)[-len(axes) :]
            return fit(values, tuple(map(sizes.get, axes, shape)))

        return _map_arrays(self, crop)


class Mixer(Block):
    """Mixes time steps without a recurrent cell. It takes [time, batch, input].

    It has one state, of three axes, with the batch second: "one batch input" if two would do.
    """

    is_timed: ClassVar[bool] = True

    def check(self, input_shape: Shape, where: str) -> None:
        states = [(len(axes), axes[1:2]) for axes in _state_axes(self).values()]
        assert states == [(3, ("batch",))], f"{type(self).__name__} has not the state of a Mixer"
        super().check(input_shape, where)


class Feedforward(Block):
    """A block without state. It works on the features, which must be the last axis."""

    def accepts(self, axes: Axes) -> bool:
        return axes[-1] is Axis.FEATURE


def present(conditions: Mapping[T, object]) -> list[T]:
    """Those whose condition holds."""
    return [key for key, holds in conditions.items() if holds]


def named_arrays(part: Any) -> Iterator[tuple[str, Array, AxisNames]]:
    """Those of a block, and of the attrs classes in its fields."""
    for name, axes in _fields(part):
        if (value := getattr(part, name)) is not None:
            yield from [(name, value, axes)] if axes else named_arrays(value)


def _map_arrays(part: T, change: Callable[[Array, AxisNames], Array]) -> T:
    changes: dict[str, Any] = {}
    for name, axes in _fields(part):
        if (old := getattr(part, name)) is not None:
            new = change(old, axes) if axes else _map_arrays(old, change)
            changes |= {} if new is old else {name: new}
    return attrs.evolve(part, **changes) if changes else part  # type: ignore[misc]


def _state_axes(block: Any) -> dict[str, AxisNames]:
    return {n.removeprefix(_STATE): axes for n, axes in _fields(block) if n.startswith(_STATE)}


def _fields(part: Any) -> list[tuple[str, AxisNames]]:
    """The array fields with their axes, and with no axes those that hold further arrays."""
    return _fields_of(part.__class__)


@functools.cache
def _fields_of(kind: Any) -> list[tuple[str, AxisNames]]:
    found = []
    for field in attrs.fields(kind):
        if named := getattr(field.type, "__metadata__", None):
            found.append((field.name, tuple(named[0].split())))
        elif field.default is None and any(map(attrs.has, get_args(field.type))):
            found.append((field.name, ()))
    return found
