"""Attention over a cache of keys and values."""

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
from seqfuzz.strategies.rule import Rule, under
from seqfuzz.strategies.text import counted

HEAD_ALIGNMENT = 8
HEAD_SIZES = (1, 2, 3, 4, 4, 5, 6, 7)
WIDE_HEAD_SIZES = (15, 17, 31, 33, 65)
ALIGNED_HEAD_SIZES = (16, 16, 32, 32, 64, 64, 80, 96, 128, 128, 192, 256)
WINDOWS = (1, 2, 2, 3, 4, 5, 8, 16)
SCALES = (1.0, 0.5, 2.0, 0.25, 0.125)
SOFTCAPS = (1.0, 0.5, 2.0, 30.0)
ROTARY_BASES = (100.0, 10000.0, 10000.0, 500000.0)
NORM_EPSILON = 2.0**-10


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
    query_offset: Annotated[Array | None, "head key"] = None
    key_offset: Annotated[Array | None, "group key"] = None
    value_offset: Annotated[Array | None, "group value"] = None
    # Of an RMS norm over each head, before the rotation.
    query_gain: Annotated[Array | None, "key"] = None
    key_gain: Annotated[Array | None, "key"] = None
    rotary_base: float | None = None  # Pair i of n turns by position * base ** (-i / n).
    interleaved: bool = False  # Whether a pair is two neighbours, and not one of each half.
    partial: bool = False  # Whether only the first half of a head turns.
    sinks: Annotated[Array | None, "head"] = None  # The score of a key whose value is zero.
    # A second layer's, which reads the first one's output and the same cache. The two are added.
    second_queries: Annotated[Array | None, "head key attended"] = None
    cross: bool = False  # Whether it only reads its cache, which is given or set.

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
    def rotated(self) -> int:
        """How many of a head's first elements turn."""
        if self.rotary_base is None:
            return 0
        return 2 * (self.key_size // 4) if self.partial else self.key_size

    def angles(self, positions: Array) -> Array:
        """With an axis of pairs added."""
        pairs = self.rotated // 2
        return np.asarray(
            positions[..., None] * (self.rotary_base or 1) ** (-np.arange(pairs) / pairs)
        )

    @property
    def projections(self) -> dict[str, tuple[Array, Array | None]]:
        """The weights and the bias of each that is used, by its letter."""
        every = {
            "q": (self.queries, self.query_offset),
            "k": (self.keys, self.key_offset),
            "v": (self.values, self.value_offset),
        }
        return {"q": every["q"]} if self.cross else every

    @property
    def gains(self) -> dict[str, Array | None]:
        return {"q": self.query_gain, "k": self.key_gain}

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
        following = {"cached": cached, "attended": self.heads * self.value_size}
        return {"position": 0} | super().sizes(input_shape) | following

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], self.heads * self.value_size)

    def check(self, input_shape: Shape, where: str) -> None:
        super().check(input_shape, where)
        require(self.heads % self.groups == 0, f"{where}: each group needs as many heads")
        possible = self.window is None or 0 < self.window <= MAX_TIME
        require(possible, f"{where}.window must be from 1 to {MAX_TIME}")
        require_factor(self.scale, f"{where}.scale")
        require_factor(self.softcap, f"{where}.softcap")
        require_factor(self.rotary_base, f"{where}.rotary_base")
        if self.rotary_base is None:
            require(not (self.interleaved or self.partial), f"{where} needs a rotary_base")
        else:
            require(self.rotated and self.key_size % 2 == 0, f"{where} has no pairs to turn")
        offsets = (self.query_offset, self.key_offset, self.value_offset)
        for together in (offsets, self.gains.values()):
            given = {values is None for values in together}
            require(len(given) == 1, f"{where} needs all its offsets or none, and so its gains")
        if self.cross:
            require(self.initial_k is not None, f"{where}: cross-attention needs initial_k")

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
                F.PROJECTION_BIAS: self.query_offset is not None,
                F.QK_NORM: self.query_gain is not None,
                F.ROTARY: self.rotary_base is not None,
                F.INTERLEAVED_ROTARY: self.interleaved,
                F.PARTIAL_ROTARY: self.partial,
                F.SINKS: self.sinks is not None,
                F.SHARED_CACHE: self.second_queries is not None,
                F.CROSS_ATTENTION: self.cross,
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
            "bias": self.query_offset is not None,
            "norms on queries and keys": self.query_gain is not None,
            f"rotary on {self.rotated} with base {self.rotary_base or 0:g}": self.rotated,
            "interleaved": self.interleaved,
            "sinks": self.sinks is not None,
            "a second layer on its cache": self.second_queries is not None,
            "cross": self.cross,
        }
        heads = f"{counted(self.heads, 'head')} of {self.key_size}"
        return "Attention", [heads, *present(conditions)]

    def simpler(self) -> Iterator[Block]:
        yield from (self.resized(head=h, group=g) for h, g in ((2, 1), (2, 2), (4, 2)))
        yield self.but(window=self.window and (self.window + 1) // 2)
        for size in (2, 4, 8, 16, 32, 64, 128):  # Kernels and rotations rule out the sizes between.
            yield self.resized(key=size, value=size)
            yield from (self.resized(key=size), self.resized(value=size))

    @property
    def oddity(self) -> int:
        return self.window or 0

    def unaligned(self) -> Self:
        less = 2 if self.rotated else 1
        return self.resized(key=self.key_size - less, value=max(1, self.value_size - less))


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
    bias: Given[bool] = False,
    qk_norm: Given[bool] = False,
    rotary_base: Given[float | None] = None,
    interleaved_rotary: Given[bool] = False,
    partial_rotary: Given[bool] = False,
    sinks: Given[bool] = False,
    shared_cache: Given[bool] = False,
    cross: Given[bool] = False,
    initial_state: Given[bool] = False,
) -> Attention:
    """Attention blocks. By default each head is a group, with values as large as its keys.

    With a `rotary_base` the head size is rounded up, so that it has whole pairs to turn.
    """
    place, count, size = place_of(draw), draw(heads), draw(head_size)
    shared, fill, base, is_cross = draw(groups) or count, place.fill, draw(rotary_base), draw(cross)
    partial = base is not None and draw(partial_rotary)
    size = size if base is None else max(size + size % 2, 4 * partial)
    shapes = [(count, size), (shared, size), (shared, draw(value_size) or size)]
    queries, keys, values = (fill.weights((*shape, place.width)) for shape in shapes)
    block = Attention(
        queries,
        keys,
        values,
        draw(causal) and not is_cross,
        draw(window),
        draw(scale),
        draw(softcap),
        rotary_base=base,
        interleaved=base is not None and draw(interleaved_rotary),
        partial=partial,
        sinks=fill.state((count,)) if draw(sinks) else None,
        cross=is_cross,
    )
    if draw(bias):
        of_queries, of_keys, of_values = map(fill.bias, shapes)
        block = block.but(query_offset=of_queries, key_offset=of_keys, value_offset=of_values)
    if draw(qk_norm):
        block = block.but(query_gain=fill.state((size,)), key_gain=fill.state((size,)))
    if draw(shared_cache):
        block = block.but(second_queries=fill.weights((count, size, count * block.value_size)))
    return place.with_state(block, draw(initial_state) or is_cross, draw.one_of(PAST_LENGTHS))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    heads = groups = draw.one_of((2, 2, 3, 4)) if F.SEVERAL_HEADS in features else 1
    if F.GROUPED_HEADS in features:
        groups = draw.one_of((1, 2, 2, 3))
        heads = groups * draw.one_of((2, 2, 3, 4))
    sizes: Sequence[int] = WIDE_HEAD_SIZES if F.WIDE in features else HEAD_SIZES
    if F.ROTARY in features:
        sizes = [size for size in sizes if (size + size % 2) % HEAD_ALIGNMENT]
    others: Sequence[int] = (*HEAD_SIZES, HEAD_ALIGNMENT)
    if F.ALIGNED_HEADS in features:
        sizes = ALIGNED_HEAD_SIZES if F.WIDE in features else (HEAD_ALIGNMENT,)
        others = sizes if F.WIDE in features and draw.chance(0.8) else others
    size = draw.one_of(sizes)
    others = [other for other in others if other != size]
    blocks = attentions(
        heads=heads,
        groups=groups,
        head_size=size,
        value_size=draw.one_of(others) if F.VALUE_SIZE in features else None,
        causal=F.NON_CAUSAL not in features,
        window=draw.one_of(WINDOWS) if F.WINDOW in features else None,
        scale=draw.one_of(SCALES) / (4 if size > 16 else 1) if F.GIVEN_SCALE in features else None,
        softcap=draw.one_of(SOFTCAPS) if F.SOFTCAP in features else None,
        bias=F.PROJECTION_BIAS in features,
        qk_norm=F.QK_NORM in features,
        rotary_base=draw.one_of(ROTARY_BASES) if F.ROTARY in features else None,
        interleaved_rotary=F.INTERLEAVED_ROTARY in features,
        partial_rotary=F.PARTIAL_ROTARY in features,
        sinks=F.SINKS in features,
        shared_cache=F.SHARED_CACHE in features,
        cross=F.CROSS_ATTENTION in features,
        initial_state=has_initial_state(draw, features, parts),
    )
    return inserted(draw, parts, blocks)


def _part(feature: Feature, words: str, odds: float, *excludes: Feature, **off: object) -> Rule:
    """One that only some builders write. `off` has the fields of a block without it."""
    return Rule(
        feature, words, excludes=excludes, is_special=True, odds=odds, off=lambda a: a.but(**off)
    )


# How a cache is kept and fed, and how the block is spelled, is in rules/serving.py.
_RULES = (
    mixer_rule(F.ATTENTION, "attention block", weight=22),
    *under(
        F.ATTENTION,
        Rule(F.SEVERAL_HEADS, "several heads", odds=0.75, off=lambda a: a.resized(head=1, group=1)),
        Rule(
            F.ALIGNED_HEADS,
            "a head size that 8 divides",
            in_every_block=True,
            odds=0.6,
            favours={F.WIDE: 0.5},  # Real heads are.
            off=Attention.unaligned,
        ),
        Rule(
            F.VALUE_SIZE,
            "values of another size than the keys",
            odds=0.25,
            off=lambda a: a.resized(value=a.key_size),
        ),
        Rule(F.WINDOW, "a sliding window", odds=0.35, off=lambda a: a.but(window=None)),
        Rule(
            F.NON_CAUSAL,
            adjective="non-causal",
            excludes=(F.WINDOW, F.EXPLICIT_MASK, F.STREAMING),
            odds=0.16,
            off=lambda a: a.but(causal=True, cross=False),
        ),
        Rule(F.GIVEN_SCALE, "a given scale", odds=0.3, off=lambda a: a.but(scale=None)),
        Rule(F.SOFTCAP, "a soft cap", odds=0.15, off=lambda a: a.but(softcap=None)),
        _part(
            F.PROJECTION_BIAS,
            "a bias on its projections",
            0.2,
            query_offset=None,
            key_offset=None,
            value_offset=None,
        ),
        _part(F.QK_NORM, "norms on queries and keys", 0.15, query_gain=None, key_gain=None),
        _part(
            F.ROTARY,
            "rotary embeddings",
            0.4,
            F.CROSS_ATTENTION,
            rotary_base=None,
            interleaved=False,
            partial=False,
        ),
        _part(F.SINKS, "sinks", 0.15, sinks=None),
        _part(F.SHARED_CACHE, "a cache that two layers share", 0.14, second_queries=None),
    ),
    *under(
        F.SEVERAL_HEADS,
        Rule(F.GROUPED_HEADS, "grouped heads", odds=0.5, off=lambda a: a.resized(group=a.heads)),
    ),
    *under(
        F.ROTARY,
        _part(F.INTERLEAVED_ROTARY, "an interleaved rotation", 0.35, interleaved=False),
        _part(F.PARTIAL_ROTARY, "a partial rotation", 0.3, partial=False),
    ),
    *under(
        F.NON_CAUSAL,
        *under(F.INITIAL_STATE, _part(F.CROSS_ATTENTION, "cross-attention", 0.7, cross=False)),
    ),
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
