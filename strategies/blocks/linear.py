"""A linear map of the last axis."""

from collections.abc import Iterator
from typing import Annotated

import attrs
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import EITHER, Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.protocol.block import Feedforward
from seqfuzz.strategies.blocks.protocol.chain import Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import Kind, dropped, inserted
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import Rule, members
from seqfuzz.strategies.text import counted

OUTPUT_SIZES = st.sampled_from((1, 2, 3, 4, 5, 7, 8))


@attrs.frozen(eq=False)
class Linear(Feedforward):
    weight: Annotated[Array, "output input"]
    offset: Annotated[Array | None, "output"] = None

    widths = ("output",)

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], len(self.weight))

    def features(self) -> Iterator[Feature]:
        yield F.LINEAR_LAYER

    def describe(self) -> tuple[str, list[str]]:
        return "Linear", [
            counted(len(self.weight), "output"),
            *["bias"] * (self.offset is not None),
        ]


@strategy
def linear_layers(
    draw: Draw, *, output_size: Given[int] = OUTPUT_SIZES, bias: Given[bool] = EITHER
) -> Linear:
    """Linear layers."""
    place, outputs = place_of(draw), draw(output_size)
    fill = place.fill
    return Linear(
        fill.weights((outputs, place.width)), fill.state((outputs,)) if draw(bias) else None
    )


ANY_LINEAR = linear_layers()


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    return inserted(draw, parts, *[ANY_LINEAR] * draw.one_of((1, 2)))


KIND = Kind(
    F.LINEAR_LAYER,
    (Linear,),
    (*members(F.FEEDFORWARD, Rule(F.LINEAR_LAYER, "a linear layer", weight=3, off=dropped)),),
    _arrange,
)
