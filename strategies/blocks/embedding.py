"""A table that the input's indices look up."""

from collections.abc import Iterator
from typing import Annotated

import attrs
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.linear import OUTPUT_SIZES
from seqfuzz.strategies.blocks.protocol.block import Feedforward
from seqfuzz.strategies.blocks.protocol.chain import place_of
from seqfuzz.strategies.blocks.protocol.kind import Kind, dropped
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.rule import Rule, members

VOCABULARIES = st.sampled_from((2, 3, 5, 8))  # An index of 8 would count as a large value.


@attrs.frozen(eq=False)
class Embedding(Feedforward):
    """Only ever the first block. The input's single feature is an index into the table."""

    table: Annotated[Array, "index output"]

    widths = ("output",)

    @property
    def vocabulary(self) -> int:
        return len(self.table)

    def own_sizes(self) -> dict[str, int]:
        return super().own_sizes() | {"input": 1}

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.table.shape[-1])

    def features(self) -> Iterator[Feature]:
        yield F.EMBEDDING

    def describe(self) -> tuple[str, list[str]]:
        return "Embedding", [f"table {list(self.table.shape)}"]


@strategy
def embeddings(
    draw: Draw, *, vocabulary: Given[int] = VOCABULARIES, output_size: Given[int] = OUTPUT_SIZES
) -> Embedding:
    """Embeddings, for the first place in a model."""
    return Embedding(place_of(draw).fill.data((draw(vocabulary), draw(output_size))))


KIND = Kind(
    F.EMBEDDING,
    (Embedding,),
    (*members(F.FEEDFORWARD, Rule(F.EMBEDDING, "an embedding", weight=2, off=dropped)),),
    lambda draw, features, parts: [embeddings(), *parts],
)
