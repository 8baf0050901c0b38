"""The blocks that move axes."""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import TypeVar

import attrs
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import Draw, Given, strategy
from seqfuzz.strategies.arrays import MAX_RANK, Shape
from seqfuzz.strategies.blocks.linear import ANY_LINEAR
from seqfuzz.strategies.blocks.protocol.block import SEQUENCE, Axes, Axis, Block, Feedforward
from seqfuzz.strategies.blocks.protocol.chain import Part, draw_chain, place_of
from seqfuzz.strategies.blocks.protocol.kind import Kind, dropped, inserted
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import Rule, members, under

T = TypeVar("T")


class Reshaping(Feedforward):
    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        """Rearrange one item per axis, as the block does the axes. An added axis gets `new`."""
        raise NotImplementedError

    @property
    def inverse(self) -> "Reshaping":
        return self

    def output_shape(self, input_shape: Shape) -> Shape:
        return self.move(input_shape, 1)

    def axes_after(self, axes: Axes) -> Axes:
        return self.move(axes, Axis.UNIT)

    def features(self) -> Iterator[Feature]:
        yield Feature[type(self).__name__.upper()]


@attrs.frozen
class Unsqueeze(Reshaping):
    axis: int

    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        return (*items[: self.axis], new, *items[self.axis :])

    @property
    def inverse(self) -> Reshaping:
        return Squeeze(self.axis)

    def accepts(self, axes: Axes) -> bool:
        return 0 <= self.axis <= len(axes) < MAX_RANK

    def describe(self) -> tuple[str, list[str]]:
        return "Unsqueeze", [f"axis {self.axis}"]


@attrs.frozen
class Squeeze(Reshaping):
    """Removes an axis that Unsqueeze added, so that no size has to stay 1 for it."""

    axis: int

    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        if len(items) <= len(SEQUENCE):  # An edit took its Unsqueeze, which validation refuses.
            return items
        return (*items[: self.axis], *items[self.axis + 1 :])

    @property
    def inverse(self) -> Reshaping:
        return Unsqueeze(self.axis)

    def accepts(self, axes: Axes) -> bool:
        return 0 <= self.axis < len(axes) and axes[self.axis] is Axis.UNIT

    def describe(self) -> tuple[str, list[str]]:
        return "Squeeze", [f"axis {self.axis}"]


@attrs.frozen
class Transpose(Reshaping):
    first: int
    second: int

    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        swaps = {self.first: self.second, self.second: self.first}
        if max(swaps) >= len(items):  # An edit left it without its axis, which validation refuses.
            return items
        return tuple(items[swaps.get(axis, axis)] for axis in range(len(items)))

    def permutation(self, rank: int) -> list[int]:
        return list(self.move(tuple(range(rank)), 0))

    def accepts(self, axes: Axes) -> bool:
        return 0 <= self.first < self.second < len(axes)

    def describe(self) -> tuple[str, list[str]]:
        return "Transpose", [f"axes {self.first} and {self.second}"]


class Move(StrEnum):
    TRANSPOSE = auto()
    UNSQUEEZE = auto()
    SQUEEZE = auto()


_POSITIONS = range(MAX_RANK)
_MOVES: dict[Move, list[Reshaping]] = {
    Move.TRANSPOSE: [Transpose(first, second) for second in _POSITIONS for first in range(second)],
    Move.UNSQUEEZE: [*map(Unsqueeze, _POSITIONS)],
    Move.SQUEEZE: [*map(Squeeze, _POSITIONS)],
}
_SOME_MOVES = st.lists(st.sampled_from((Move.TRANSPOSE, Move.UNSQUEEZE)), min_size=1, max_size=3)


@strategy
def reshapings(
    draw: Draw,
    *,
    moves: Given[Sequence[Move | str]] = _SOME_MOVES,
    linear: Given[bool] = False,
    restore: Given[bool] = True,
) -> list[Block]:
    """Runs of `transpose`, `unsqueeze` and `squeeze`, less any that has no axis to work on.

    With `linear`, a linear layer follows if the features are last. Only a model's last blocks can
    do without `restore`, which puts the axes back.
    """
    place, made = place_of(draw), list[Reshaping]()
    for kind in draw(moves):
        if fitting := [move for move in _MOVES[Move(kind)] if move.accepts(place.axes)]:
            made.append(draw.one_of(fitting))
            place = place.after(made[-1])
    is_mapped = draw(linear) and place.axes[-1] is Axis.FEATURE
    between, _ = draw_chain(draw, [ANY_LINEAR] * is_mapped, place)
    return [*made, *between, *(move.inverse for move in reversed(made * draw(restore)))]


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    wanted = [move for move in (Move.TRANSPOSE, Move.UNSQUEEZE) if Feature(move) in features]
    moves = [*wanted[:: draw.one_of((1, -1))], *draw.one_of([[], *([move] for move in wanted)])]
    squeezes, linear = F.SQUEEZE in features, F.LINEAR_LAYER in features
    if (squeezes or Move.UNSQUEEZE not in wanted) and draw.chance(0.6):
        return inserted(draw, parts, reshapings(moves=moves, linear=linear))
    last = reshapings(moves=moves + [Move.SQUEEZE] * squeezes, linear=linear, restore=False)
    return [*parts, last]


KIND = Kind(
    F.RESHAPING,
    (Unsqueeze, Squeeze, Transpose),
    (
        *members(F.FEEDFORWARD, Rule(F.RESHAPING, "moved axes", weight=4, picks=(1, 1, 2))),
        *members(F.RESHAPING, Rule(F.UNSQUEEZE, off=dropped), Rule(F.TRANSPOSE, off=dropped)),
        *under(F.UNSQUEEZE, Rule(F.SQUEEZE, odds=0.65, off=dropped)),
    ),
    _arrange,
)
