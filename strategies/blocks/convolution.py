"""A causal convolution."""

from collections.abc import Collection, Iterator
from typing import Annotated, Self

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import EITHER, Draw, Given, strategy
from seqfuzz.strategies.arrays import MAX_TIME, Array, Shape
from seqfuzz.strategies.blocks.protocol.block import Block, Mixer, present
from seqfuzz.strategies.blocks.protocol.chain import Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import (
    Kind,
    has_initial_state,
    inserted,
    mixer_rule,
    width,
)
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import SWITCH, Rule, under
from seqfuzz.strategies.text import counted

TAPS = (2, 2, 3, 3, 4, 4, 5, 7)
DILATIONS = (2, 2, 3, 4, 8)
STRIDES = (2, 2, 3, 4)
CHANNELS = (1, 2, 3, 4, 5, 7, 8)


@attrs.frozen(eq=False)
class Convolution(Mixer):
    """The state `r` is a buffer of the latest inputs, the oldest first."""

    taps: Annotated[Array, "output fan_in tap"]  # If it is depthwise, each output has one input.
    offset: Annotated[Array | None, "output"] = None
    dilation: int = 1
    depthwise: bool = False
    silu: bool = False
    initial_r: Annotated[Array | None, "history batch input"] = None
    stride: int = 1  # Each inference has an output at its first step, and at every such one after.

    widths = ("output",)

    @property
    def history(self) -> int:
        return (int(self.taps.shape[2]) - 1) * self.dilation

    def own_sizes(self) -> dict[str, int]:
        sizes = super().own_sizes()
        return sizes | {"input": sizes["output" if self.depthwise else "fan_in"]}

    def sizes(self, input_shape: Shape) -> dict[str, int]:
        inputs = input_shape[-1]
        channels = {"output": inputs, "fan_in": 1} if self.depthwise else {"fan_in": inputs}
        return super().sizes(input_shape) | channels | {"history": self.history}

    def output_shape(self, input_shape: Shape) -> Shape:
        return (-(-input_shape[0] // self.stride), input_shape[1], len(self.taps))

    def rolled(self, along: Collection[str], start: int) -> Self:
        inputs = ["output" if self.depthwise else "fan_in"] * ("input" in along)
        return super().rolled([*along, *inputs], start)

    def check(self, input_shape: Shape, where: str) -> None:
        super().check(input_shape, where)
        require(self.history > 0, f"{where} needs two taps or more, and a positive dilation")
        require(0 < self.stride <= MAX_TIME, f"{where}.stride must be from 1 to {MAX_TIME}")

    def features(self) -> Iterator[Feature]:
        yield F.CONVOLUTION
        yield from present(
            {F.DILATED: self.dilation > 1, F.DEPTHWISE: self.depthwise, F.SILU: self.silu}
            | {F.STRIDES: self.stride > 1}
        )

    def describe(self) -> tuple[str, list[str]]:
        sizes = [counted(len(self.taps), "output"), counted(self.taps.shape[2], "tap")]
        conditions = {f"dilation {self.dilation}": self.dilation > 1, "depthwise": self.depthwise}
        conditions |= {"bias": self.offset is not None, "silu": self.silu}
        conditions |= {f"stride {self.stride}": self.stride > 1}
        return "Convolution", [*sizes, *present(conditions)]

    def simpler(self) -> Iterator[Block]:
        yield self.but(taps=self.taps[..., 1:])
        yield self.but(offset=None)
        yield self.but(dilation=(self.dilation + 1) // 2)

    @property
    def oddity(self) -> int:
        return self.dilation


@strategy
def convolutions(
    draw: Draw,
    *,
    output_size: Given[int] = st.sampled_from(CHANNELS),
    taps: Given[int] = st.sampled_from(TAPS),
    dilation: Given[int] = st.sampled_from((1, 1, 1, 1, *DILATIONS)),
    depthwise: Given[bool] = EITHER,
    bias: Given[bool] = EITHER,
    silu: Given[bool] = False,
    stride: Given[int] = 1,
    initial_state: Given[bool] = False,
) -> Convolution:
    """Causal convolutions. A depthwise one has as many outputs as inputs."""
    place, is_depthwise, length = place_of(draw), draw(depthwise), draw(taps)
    outputs, inputs = (place.width, 1) if is_depthwise else (draw(output_size), place.width)
    fill = place.fill
    block = Convolution(
        fill.weights((outputs, inputs * length)).reshape(outputs, inputs, length),
        fill.state((outputs,)) if draw(bias) else None,
        draw(dilation),
        is_depthwise,
        draw(silu),
        stride=draw(stride),
    )
    return place.with_state(block, draw(initial_state))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    blocks = convolutions(
        output_size=width(draw, features, CHANNELS),
        dilation=draw.one_of(DILATIONS) if F.DILATED in features else 1,
        depthwise=F.DEPTHWISE in features,
        silu=F.SILU in features,
        stride=draw.one_of(STRIDES) if F.STRIDES in features else 1,
        initial_state=has_initial_state(draw, features, parts),
    )
    return inserted(draw, parts, blocks)


KIND = Kind(
    F.CONVOLUTION,
    (Convolution,),
    (
        mixer_rule(F.CONVOLUTION, "convolution", weight=4, enables=(F.IN_PLACE,)),
        *under(
            F.CONVOLUTION,
            Rule(F.DILATED, adjective="dilated", odds=0.45, off=lambda c: c.but(dilation=1)),
            Rule(
                F.DEPTHWISE,
                adjective="depthwise",
                enables=(F.STANDARD_OPERATOR,),
                odds=0.55,
                off=lambda c: c.but(depthwise=False),
            ),
            Rule(F.SILU, odds=0.3, off=lambda c: c.but(silu=False)),
            Rule(
                F.STRIDES,
                "a stride",
                excludes=(F.MIXED, F.RESIDUAL, F.STREAMING, F.FUSED_CONVOLUTION),
                is_special=True,
                odds=0.2,
                off=lambda c: c.but(stride=1),
            ),
        ),
        *under(
            F.DEPTHWISE, Rule(F.FUSED_CONVOLUTION, "CausalConvWithState", option=SWITCH, odds=0.6)
        ),
    ),
    _arrange,
    plainest=Convolution(np.ones((1, 1, 2))),
)
