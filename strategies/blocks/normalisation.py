"""A norm over the features."""

import itertools
from collections.abc import Callable, Iterator
from typing import Annotated

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import EITHER, Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, Shape, require_factor
from seqfuzz.strategies.blocks.protocol.block import Feedforward
from seqfuzz.strategies.blocks.protocol.chain import Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import QUANTISED, Kind, dropped
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import Rule, members

EPSILONS = st.sampled_from((2.0**-10, 2.0**-10, 2.0**-17, 2.0**-4))


@attrs.frozen(eq=False)
class Normalisation(Feedforward):
    """Layer normalisation, or with `rms` the same without centring and without a shift."""

    gain: Annotated[Array, "input"]
    shift: Annotated[Array | None, "input"] = None
    rms: bool = False
    epsilon: float = 2.0**-10

    may_be_empty = True

    def check(self, input_shape: Shape, where: str) -> None:
        super().check(input_shape, where)
        require(self.shift is None or not self.rms, f"{where}: an RMS norm has no shift")
        require_factor(self.epsilon, f"{where}.epsilon")

    def features(self) -> Iterator[Feature]:
        yield F.RMS_NORM if self.rms else F.LAYER_NORM

    def describe(self) -> tuple[str, list[str]]:
        traits = [f"epsilon {self.epsilon:.3g}", *["bias"] * (self.shift is not None)]
        return "RMSNorm" if self.rms else "LayerNorm", traits


@strategy
def normalisations(
    draw: Draw,
    *,
    rms: Given[bool] = EITHER,
    bias: Given[bool] = EITHER,
    epsilon: Given[float] = EPSILONS,
) -> Normalisation:
    """Layer norms and RMS norms. Only the former have a bias."""
    place, is_rms = place_of(draw), draw(rms)
    shape, fill = (place.width,), place.fill
    shift = fill.state(shape) if draw(bias) and not is_rms else None
    return Normalisation(fill.state(shape), shift, is_rms, float(np.float32(draw(epsilon))))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    """One before or after each part. One that comes before is inside any later shortcut."""
    wanted = [normalisations(rms=f is F.RMS_NORM) for f in _NORMS if f in features]
    arranged: list[Part] = []
    for part, norm in zip(parts, itertools.cycle(wanted)):
        arranged += [(norm, part)] if draw.chance(0.5) else [part, norm]
    return [*arranged, *wanted[len(parts) :]]


def _as(rms: bool) -> Callable[[Normalisation], Normalisation]:
    return lambda norm: norm.but(rms=rms, shift=None)


_NORMS = (F.LAYER_NORM, F.RMS_NORM)

KIND = Kind(
    F.NORMALISATION,
    (Normalisation,),
    (
        *members(
            F.FEEDFORWARD,
            Rule(
                F.NORMALISATION,
                "a norm",
                excludes=QUANTISED,
                is_special=True,
                weight=3,
                picks=(1, 1, 2),
                off=dropped,
            ),
        ),
        *members(
            F.NORMALISATION,
            Rule(F.LAYER_NORM, "a layer norm", is_plainest=True, weight=2, off=_as(rms=True)),
            Rule(F.RMS_NORM, "an RMS norm", off=_as(rms=False)),
        ),
    ),
    _arrange,
    swaps=(_as(rms=True), _as(rms=False)),
)
