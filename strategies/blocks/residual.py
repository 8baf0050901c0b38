"""A shortcut around some blocks."""

from collections.abc import Iterator

import attrs

from seqfuzz.strategies.arguments import Draw, strategy
from seqfuzz.strategies.arrays import Shape
from seqfuzz.strategies.blocks.linear import linear_layers
from seqfuzz.strategies.blocks.protocol.block import Block, Feedforward
from seqfuzz.strategies.blocks.protocol.chain import Part, draw_chain, place_of
from seqfuzz.strategies.blocks.protocol.kind import QUANTISED, Kind, dropped
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import Rule, members
from seqfuzz.strategies.text import counted


@attrs.frozen
class Residual(Feedforward):
    """Adds what went into the block `span` places before, which so closes a residual block."""

    span: int = 1

    @property
    def shortcut(self) -> int:
        return self.span

    def check(self, input_shape: Shape, where: str) -> None:
        require(self.span > 0, f"{where}.span must reach an earlier block")

    def features(self) -> Iterator[Feature]:
        yield F.RESIDUAL

    def describe(self) -> tuple[str, list[str]]:
        return "Residual", [f"around {counted(self.span, 'block')}"]


@strategy
def residuals(draw: Draw, around: Part = ()) -> list[Block]:
    """The blocks `around` with a shortcut. If the width changes, a linear layer restores it."""
    start = place_of(draw)
    blocks, end = draw_chain(draw, around, start)
    if end.width != start.width or not blocks:
        blocks += draw_chain(draw, linear_layers(output_size=start.width), end)[0]
    return [*blocks, Residual(len(blocks))]


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    parts = parts or [()]
    certain = draw.one_of(range(len(parts)))
    return [residuals(p) if i == certain or draw.chance(0.5) else p for i, p in enumerate(parts)]


_RULE = Rule(
    F.RESIDUAL,
    "a shortcut",
    excludes=(F.RESHAPING, *QUANTISED),
    is_special=True,
    weight=3,
    off=dropped,
)

KIND = Kind(F.RESIDUAL, (Residual,), (*members(F.FEEDFORWARD, _RULE),), _arrange)
