"""Self-attention over a cache that grows."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import Draw, Given, strategy
from seqfuzz.strategies.arrays import MAX_TIME, Array, Shape, require_factor
from seqfuzz.strategies.blocks.protocol.block import Block, Mixer, present
from seqfuzz.strategies.blocks.protocol.chain import PAST_LENGTHS, Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import Kind, has_initial_state, inserted, mixer_rule
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import SWITCH, Need, Rule, members, under
from seqfuzz.strategies.text import counted

HEAD_ALIGNMENT = 8
HEAD_SIZES = (1, 2, 3, 4, 4, 5, 6, 7)
WIDE_HEAD_SIZES = (15, 17, 31, 33, 65)
ALIGNED_HEAD_SIZES = (16, 16, 32, 64, 96, 128)
WINDOWS = (1, 2, 2, 3, 4, 5, 8, 16)
SCALES = (1.0, 0.5, 2.0, 0.25, 0.125)
SOFTCAPS = (1.0, 0.5, 2.0, 30.0)


@attrs.frozen(eq=False)
class Attention(Mixer):
    """Neighbouring heads share a group. The state `k` has the keys and then the values."""

    queries: Annotated[Array, "head key input"]
    keys: Annotated[Array, "group key input"]
    values: Annotated[Array, "group value input"]
    causal: bool = True  # If not, a step also sees the later steps of its own inference.
    window: int | None = None  # How many positions a step sees, with its own.
    scale: float | None = None  # None is 1 / sqrt(key size).
    softcap: float | None = None
    initial_k: Annotated[Array | None, "position batch cached"] = None

    widths = ("key", "value")
    takes_beams = True

    @property
    def heads(self) -> int:
        return len(self.queries)

    @property
    def groups(self) -> int:
        return len(self.keys)

    @property
    def key_size(self) -> int:
        return int(self.keys.shape[1])

    @property
    def value_size(self) -> int:
        return int(self.values.shape[1])

    @property
    def grows(self) -> bool:
        return True

    def split(self, cache: Array) -> tuple[Array, Array]:
        """The keys and the values, each with its last axis split into [group, size]."""
        rest, keys = cache.shape[:-1], self.groups * self.key_size
        return (
            cache[..., :keys].reshape(*rest, self.groups, self.key_size),
            cache[..., keys:].reshape(*rest, self.groups, self.value_size),
        )

    def sizes(self, input_shape: Shape) -> dict[str, int]:
        cached = self.groups * (self.key_size + self.value_size)
        return {"position": 0} | super().sizes(input_shape) | {"cached": cached}

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], self.heads * self.value_size)

    def check(self, input_shape: Shape, where: str) -> None:
        super().check(input_shape, where)
        require(self.heads % self.groups == 0, f"{where}: each group needs as many heads")
        possible = self.window is None or 0 < self.window <= MAX_TIME
        require(possible, f"{where}.window must be from 1 to {MAX_TIME}")
        require_factor(self.scale, f"{where}.scale")
        require_factor(self.softcap, f"{where}.softcap")

    def features(self) -> Iterator[Feature]:
        yield F.ATTENTION
        yield from present(
            {
                F.SEVERAL_HEADS: self.heads > 1,
                F.GROUPED_HEADS: self.heads > self.groups,
                F.ALIGNED_HEADS: self.key_size % HEAD_ALIGNMENT == 0,
                F.VALUE_SIZE: self.value_size != self.key_size,
                F.WINDOW: self.window is not None,
                F.NON_CAUSAL: not self.causal,
                F.GIVEN_SCALE: self.scale is not None,
                F.SOFTCAP: self.softcap is not None,
            }
        )

    def describe(self) -> tuple[str, list[str]]:
        conditions = {
            counted(self.groups, "group"): self.groups < self.heads,
            f"values of {self.value_size}": self.value_size != self.key_size,
            "not causal": not self.causal,
            f"window {self.window}": self.window is not None,
            f"scale {self.scale or 0:g}": self.scale is not None,
            f"softcap {self.softcap or 0:g}": self.softcap is not None,
        }
        heads = f"{counted(self.heads, 'head')} of {self.key_size}"
        return "Attention", [heads, *present(conditions)]

    def simpler(self) -> Iterator[Block]:
        yield from (self.resized(head=h, group=g) for h, g in ((2, 1), (2, 2), (4, 2)))
        yield self.but(window=self.window and (self.window + 1) // 2)

    @property
    def oddity(self) -> int:
        return self.window or 0

    def unaligned(self) -> Self:
        return self.resized(key=self.key_size - 1, value=max(1, self.value_size - 1))


@strategy
def attentions(
    draw: Draw,
    *,
    heads: Given[int] = st.integers(1, 4),
    groups: Given[int | None] = None,
    head_size: Given[int] = st.sampled_from((*HEAD_SIZES, 8, 16)),
    value_size: Given[int | None] = None,
    causal: Given[bool] = True,
    window: Given[int | None] = None,
    scale: Given[float | None] = None,
    softcap: Given[float | None] = None,
    initial_state: Given[bool] = False,
) -> Attention:
    """Self-attention blocks. By default each head is a group, with values as large as its keys."""
    place, count, size = place_of(draw), draw(heads), draw(head_size)
    shared, fill = draw(groups) or count, place.fill
    block = Attention(
        fill.weights((count, size, place.width)),
        fill.weights((shared, size, place.width)),
        fill.weights((shared, draw(value_size) or size, place.width)),
        draw(causal),
        draw(window),
        draw(scale),
        draw(softcap),
    )
    return place.with_state(block, draw(initial_state), draw.one_of(PAST_LENGTHS))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    heads = groups = draw.one_of((2, 2, 3, 4)) if F.SEVERAL_HEADS in features else 1
    if F.GROUPED_HEADS in features:
        groups = draw.one_of((1, 2, 2, 3))
        heads = groups * draw.one_of((2, 2, 3, 4))
    sizes: Sequence[int] = WIDE_HEAD_SIZES if F.WIDE in features else HEAD_SIZES
    if F.ALIGNED_HEADS in features:
        sizes = ALIGNED_HEAD_SIZES if F.WIDE in features else (HEAD_ALIGNMENT,)
    size = draw.one_of(sizes)
    others = [other for other in (*HEAD_SIZES, HEAD_ALIGNMENT) if other != size]
    blocks = attentions(
        heads=heads,
        groups=groups,
        head_size=size,
        value_size=draw.one_of(others) if F.VALUE_SIZE in features else None,
        causal=F.NON_CAUSAL not in features,
        window=draw.one_of(WINDOWS) if F.WINDOW in features else None,
        scale=draw.one_of(SCALES) if F.GIVEN_SCALE in features else None,
        softcap=draw.one_of(SOFTCAPS) if F.SOFTCAP in features else None,
        initial_state=has_initial_state(draw, features, parts),
    )
    return inserted(draw, parts, blocks)


_RULES: tuple[Rule | Need, ...] = (
    mixer_rule(F.ATTENTION, "attention block", weight=7),
    *under(
        F.ATTENTION,
        Rule(F.SEVERAL_HEADS, "several heads", odds=0.75, off=lambda a: a.resized(head=1, group=1)),
        Rule(
            F.ALIGNED_HEADS,
            "a head size that 8 divides",
            in_every_block=True,
            odds=0.55,
            off=Attention.unaligned,
        ),
        Rule(
            F.VALUE_SIZE,
            "values of another size than the keys",
            odds=0.2,
            off=lambda a: a.resized(value=a.key_size),
        ),
        Rule(F.WINDOW, "a sliding window", odds=0.35, off=lambda a: a.but(window=None)),
        Rule(
            F.NON_CAUSAL,
            adjective="non-causal",
            excludes=(F.WINDOW, F.EXPLICIT_MASK, F.STREAMING),
            odds=0.1,
            off=lambda a: a.but(causal=True),
        ),
        Rule(F.GIVEN_SCALE, "a given scale", odds=0.3, off=lambda a: a.but(scale=None)),
        Rule(F.SOFTCAP, "a soft cap", odds=0.15, off=lambda a: a.but(softcap=None)),
        Rule(F.CHUNKED, "several steps on top of its cache", odds=0.5),
        Rule(
            F.BEAMS,
            "beam indices",
            implies=(F.STATEFUL,),
            excludes=(F.STREAMING,),
            odds=0.6,
            favours={F.BATCHED: 0.9},
        ),
        Rule(F.EXPLICIT_MASK, "its mask as an input", one_member=True, odds=0.4),
        Rule(F.FLAT_HEADS, "3D inputs", option=SWITCH, odds=0.4),
        Rule(
            F.ATTENTION_LAYER,
            "the framework's multi-head layer",
            option=SWITCH,
            excludes=(F.GROUPED_HEADS, F.VALUE_SIZE, F.GIVEN_SCALE),
            odds=0.3,
        ),
    ),
    *under(
        F.SEVERAL_HEADS,
        Rule(F.GROUPED_HEADS, "grouped heads", odds=0.5, off=lambda a: a.resized(group=a.heads)),
    ),
    *under(
        F.ALIGNED_HEADS,
        Rule(
            F.GROUP_QUERY,
            "GroupQueryAttention",
            option=SWITCH,
            excludes=(F.VALUE_SIZE, F.FLAT_HEADS, F.EXPLICIT_MASK),
            odds=0.5,
        ),
    ),
    *under(F.BEAMS, Rule(F.REORDERED, "reordered beams", implies=(F.BATCHED,), odds=0.85)),
    *members(
        F.EXPLICIT_MASK,
        Rule(F.BOOLEAN_MASK, "a boolean mask", option=SWITCH),
        Rule(F.ADDITIVE_MASK, "an additive mask", option=SWITCH),
    ),
    *under(
        F.ATTENTION_LAYER, Rule(F.WITH_SCORES, "attention scores returned", option=SWITCH, odds=0.4)
    ),
    Need((F.CHUNKED,), (F.PAST,)),
    Need((F.ATTENTION, F.LONG, F.INITIAL_STATE), (F.CHUNKED,)),
    Need((F.ATTENTION, F.LONG, F.PAST), (F.CHUNKED, F.VARYING_SHAPES)),
    Need((F.ATTENTION, F.VARYING_SHAPES, F.INITIAL_STATE), (F.CHUNKED,)),
)
_ONE = np.ones((1, 1, 1))

KIND = Kind(
    F.ATTENTION,
    (Attention,),
    _RULES,
    _arrange,
    plainest=Attention(_ONE, _ONE, _ONE),
    swaps=(lambda a: a.resized(key=HEAD_ALIGNMENT, value=HEAD_ALIGNMENT),),
)
