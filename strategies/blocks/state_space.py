"""A diagonal linear scan."""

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

MODES = (1, 1, 2, 3, 4, 8)


@attrs.frozen(eq=False)
class StateSpace(Mixer):
    """s = decay * s + drive * x, and y sums readout * s over the modes."""

    decay: Annotated[Array, "input mode"]
    drive: Annotated[Array, "input mode"]
    readout: Annotated[Array, "input mode"]
    initial_s: Annotated[Array | None, "mode batch input"] = None

    widths = ("mode",)

    @property
    def modes(self) -> int:
        return int(self.decay.shape[1])

    def features(self) -> Iterator[Feature]:
        yield F.STATE_SPACE

    def describe(self) -> tuple[str, list[str]]:
        return "StateSpace", [counted(self.modes, "mode")]


@strategy
def state_spaces(
    draw: Draw, *, modes: Given[int] = st.sampled_from(MODES), initial_state: Given[bool] = False
) -> StateSpace:
    """Diagonal state-space scans."""
    place = place_of(draw)
    shape, fill = (place.width, draw(modes)), place.fill
    lowest = draw.one_of((0.0, -1.0, 0.9))  # Trained decays lie just below 1.
    block = StateSpace(fill.up_to_one(shape, lowest), fill.state(shape), fill.weights(shape))
    return place.with_state(block, draw(initial_state))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    given = has_initial_state(draw, features, parts)
    scans = state_spaces(modes=width(draw, features, MODES), initial_state=given)
    return inserted(draw, parts, scans)


KIND = Kind(
    F.STATE_SPACE,
    (StateSpace,),
    (mixer_rule(F.STATE_SPACE, "state-space scan", weight=2, enables=(F.LOOPED, F.IN_PLACE)),),
    _arrange,
    plainest=StateSpace(np.ones((1, 1)), np.ones((1, 1)), np.ones((1, 1))),
)
