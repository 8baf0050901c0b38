"""Drawing blocks one after another, each for the input that reaches it."""

import contextvars
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import attrs
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from seqfuzz.strategies.arguments import Draw, checked
from seqfuzz.strategies.arrays import DType, Shape
from seqfuzz.strategies.blocks.protocol.block import SEQUENCE, Axes, Block
from seqfuzz.strategies.filling import ANY_VALUES, Filler, Values

B = TypeVar("B", bound=Block)

# A block, a list of parts, or a strategy for either.
Part: TypeAlias = Block | Sequence[Any] | SearchStrategy[Any]

# Either side of the common vector widths and block sizes.
WIDE_SIZES = (15, 16, 17, 15, 16, 17, 31, 32, 33, 33, 64, 65, 96, 128)
PAST_LENGTHS = (1, 1, 2, 3, 5, 8, 17, 33)
INPUT_SIZES = st.sampled_from((1, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10))


@attrs.frozen
class Place:
    """Where in a model a block is drawn."""

    shape: Shape
    values: Values
    dtype: DType = DType.FLOAT32
    axes: Axes = SEQUENCE

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def fill(self) -> Filler:
        return self.values.filler(self.dtype)

    def after(self, block: Block) -> "Place":
        shape = block.output_shape(block.input_shape_for(self.shape))
        return Place(shape, self.values, self.dtype, block.axes_after(self.axes))

    def with_state(self, block: B, which: bool | str, past: int = 0) -> B:
        """With initial values for all its states, for none, or for those with these letters."""
        shapes = block.state_shapes(self.shape) if which else {}
        named = (name for name in shapes if which is True or name in str(which))
        length = (past,) if past else ()
        return block.with_initial(
            {n: self.fill.state(length + shapes[n][len(length) :]) for n in named}
        )


# A variable and not an argument, so that it also passes through a user's `one_of` or `filter`.
_place: contextvars.ContextVar[Place] = contextvars.ContextVar("place")


def place_of(draw: Draw) -> Place:
    """That of the block in hand. Outside a model, it is a drawn input with one step and one row."""
    return _place.get(None) or Place((1, 1, draw(INPUT_SIZES)), draw(ANY_VALUES))


def draw_chain(draw: Draw, part: Part, place: Place) -> tuple[list[Block], Place]:
    """Return the blocks, and the place that follows them."""
    if isinstance(part, SearchStrategy):
        token = _place.set(place)
        try:
            return draw_chain(draw, draw(part), place)
        finally:
            _place.reset(token)
    if isinstance(part, Block):
        return [part], place.after(part)
    blocks = []
    for inner in checked(part, Part, "blocks"):
        drawn, place = draw_chain(draw, inner, place)
        blocks += drawn
    return blocks, place


def draw_several(draw: Draw, part: Part, place: Place, least: int, most: int) -> list[Block]:
    """As a list, so that Hypothesis can shrink any one of them away."""

    @st.composite
    def following(draw: st.DrawFn) -> list[Block]:
        nonlocal place
        blocks, place = draw_chain(Draw(draw, {}), part, place)
        return blocks

    drawn = draw(st.lists(following(), min_size=least, max_size=most))
    return [block for blocks in drawn for block in blocks]
