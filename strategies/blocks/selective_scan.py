"""A selective scan, as in Mamba: the input chooses the step, the drive and the readout."""

from collections.abc import Iterator
from typing import Annotated

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import Draw, Given, strategy
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.protocol.chain import Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import (
    Kind,
    has_initial_state,
    inserted,
    mixer_rule,
    width,
)
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.text import counted

MODES = (1, 2, 3, 4, 8)


@attrs.frozen(eq=False)
class SelectiveScan(Mixer):
    """With d = softplus(step @ x): s = exp(-d * |rate|) * s + d * x * (drive @ x).

    y sums (readout @ x) * s over the modes.
    """

    rate: Annotated[Array, "input mode"]
    step: Annotated[Array, "input input"]
    drive: Annotated[Array, "mode input"]
    readout: Annotated[Array, "mode input"]
    initial_s: Annotated[Array | None, "mode batch input"] = None

    widths = ("mode",)

    @property
    def modes(self) -> int:
        return len(self.drive)

    def features(self) -> Iterator[Feature]:
        yield F.SELECTIVE_SCAN

    def describe(self) -> tuple[str, list[str]]:
        return "SelectiveScan", [counted(self.modes, "mode")]


@strategy
def selective_scans(
    draw: Draw, *, modes: Given[int] = st.sampled_from(MODES), initial_state: Given[bool] = False
) -> SelectiveScan:
    """Selective state-space scans."""
    place, count = place_of(draw), draw(modes)
    fill, size = place.fill, place.width
    step, drive, readout = (fill.weights((rows, size)) for rows in (size, count, count))
    block = SelectiveScan(fill.up_to_one((size, count), 0), step, drive, readout)
    return place.with_state(block, draw(initial_state))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    given = has_initial_state(draw, features, parts)
    scans = selective_scans(modes=width(draw, features, MODES), initial_state=given)
    return inserted(draw, parts, scans)


_ONE = np.ones((1, 1))
KIND = Kind(
    F.SELECTIVE_SCAN,
    (SelectiveScan,),
    (mixer_rule(F.SELECTIVE_SCAN, "selective scan", weight=2, enables=(F.LOOPED,)),),
    _arrange,
    plainest=SelectiveScan(_ONE, _ONE, _ONE, _ONE),
)
