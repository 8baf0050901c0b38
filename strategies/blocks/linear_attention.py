"""Linear attention, with or without gates and the delta rule."""

from collections.abc import Iterator
from typing import Annotated

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import EITHER, Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.protocol.block import Block, Mixer, present
from seqfuzz.strategies.blocks.protocol.chain import Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import (
    Kind,
    has_initial_state,
    inserted,
    mixer_rule,
    width,
)
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import Rule, switch, under
from seqfuzz.strategies.text import counted

HEAD_SIZES = (1, 2, 3, 4, 4, 8)
KEY_EPSILON = 2.0**-10


@attrs.frozen(eq=False)
class LinearAttention(Mixer):
    """Each head's state `s` is a matrix S of keys by values.

    A step does S *= sigmoid(gates @ x), then S += outer(k, v), and outputs q @ S / sqrt(key size).
    Under the delta rule k has the length 1, and sigmoid(rates @ x) * (v - k @ S) stands for v.
    """

    queries: Annotated[Array, "head key input"]
    keys: Annotated[Array, "head key input"]
    values: Annotated[Array, "head value input"]
    gates: Annotated[Array | None, "head gate input"] = None  # One for a head, or for each key.
    rates: Annotated[Array | None, "head one input"] = None
    initial_s: Annotated[Array | None, "value batch head_key"] = None

    widths = ("key", "value")

    @property
    def state_size(self) -> Shape:
        """Heads, keys and values."""
        return (*self.keys.shape[:2], self.values.shape[1])

    @property
    def has_key_gates(self) -> bool:
        return self.gates is not None and self.gates.shape[1] > 1

    @property
    def rule(self) -> str:
        """As ONNX names it."""
        parts = present({"gated": self.gates is not None, "delta": self.rates is not None})
        return "_".join(parts) or "linear"

    @property
    def projections(self) -> dict[str, Array]:
        """Those that it has, by their letters."""
        every = (self.queries, self.keys, self.values, self.gates, self.rates)
        return {name: w for name, w in zip("qkvgb", every, strict=True) if w is not None}

    def sizes(self, input_shape: Shape) -> dict[str, int]:
        heads, keys, _ = self.state_size
        following = {"head_key": heads * keys, "gate": keys if self.has_key_gates else 1}
        return super().sizes(input_shape) | following

    def output_shape(self, input_shape: Shape) -> Shape:
        heads, _, values = self.state_size
        return (*input_shape[:2], heads * values)

    def features(self) -> Iterator[Feature]:
        yield F.LINEAR_ATTENTION
        gated, delta = self.gates is not None, self.rates is not None
        yield from present({F.GATED: gated, F.KEY_GATES: self.has_key_gates, F.DELTA_RULE: delta})

    def describe(self) -> tuple[str, list[str]]:
        heads, keys, values = self.state_size
        sizes = f"{counted(heads, 'head')} of {keys} by {values}"
        return "LinearAttention", [sizes, self.rule, *["a gate for each key"] * self.has_key_gates]

    def simpler(self) -> Iterator[Block]:
        yield from (self.resized(head=heads) for heads in (1, 2))


@strategy
def linear_attentions(
    draw: Draw,
    *,
    heads: Given[int] = st.integers(1, 3),
    head_size: Given[int] = st.sampled_from(HEAD_SIZES),
    value_size: Given[int | None] = None,
    gated: Given[bool] = EITHER,
    key_gates: Given[bool] = False,
    delta_rule: Given[bool] = EITHER,
    initial_state: Given[bool] = False,
) -> LinearAttention:
    """Linear attention. `key_gates` gives a gated one a gate for each element of a key."""
    place, count, size = place_of(draw), draw(heads), draw(head_size)

    def weights(rows: int) -> Array:
        return place.fill.weights((count, rows, place.width))

    block = LinearAttention(
        weights(size),
        weights(size),
        weights(draw(value_size) or size),
        weights(size if draw(key_gates) else 1) if draw(gated) else None,
        weights(1) if draw(delta_rule) else None,
    )
    return place.with_state(block, draw(initial_state))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    blocks = linear_attentions(
        head_size=width(draw, features, HEAD_SIZES[F.KEY_GATES in features :]),
        value_size=draw.one_of(HEAD_SIZES) if draw.chance(0.4) else None,
        gated=F.GATED in features,
        key_gates=F.KEY_GATES in features,
        delta_rule=F.DELTA_RULE in features,
        initial_state=has_initial_state(draw, features, parts),
    )
    return inserted(draw, parts, blocks)


_ONE = np.ones((1, 1, 1))
KIND = Kind(
    F.LINEAR_ATTENTION,
    (LinearAttention,),
    (
        mixer_rule(
            F.LINEAR_ATTENTION,
            "linear attention block",
            weight=5,
            enables=(F.LOOPED, F.STANDARD_OPERATOR),
        ),
        *under(
            F.LINEAR_ATTENTION,
            Rule(F.GATED, adjective="gated", odds=0.65, off=lambda a: a.but(gates=None)),
            Rule(F.DELTA_RULE, "the delta rule", odds=0.6, off=lambda a: a.but(rates=None)),
            switch(
                F.FUSED_LINEAR_ATTENTION,
                "com.microsoft's LinearAttention",
                0.4,
                F.LOOP,
                F.GATED_DELTA_NET,
            ),
            switch(F.GATED_DELTA_NET, "GatedDeltaNet", 0.4, F.LOOP),
        ),
        *under(
            F.GATED,
            Rule(F.KEY_GATES, "a gate for each key", odds=0.35, off=lambda a: a.resized(gate=1)),
        ),
    ),
    _arrange,
    plainest=LinearAttention(_ONE, _ONE, _ONE),
)
