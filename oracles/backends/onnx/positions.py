"""Where an attention block's tokens and keys stand, as int64 tensors of an ONNX graph."""

import functools
from typing import Any

import attrs
import numpy as np

from seqfuzz.oracles.backends.onnx.graph import CONTRIB, OnnxGraph
from seqfuzz.oracles.stages.caches import Cache, Layout, rotary_tables
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.features import F


@attrs.define(slots=False)
class Positions:
    """Each tensor is written when it is first asked for."""

    graph: OnnxGraph
    block: Attention
    cache: Cache
    x: str  # [time, batch, width]
    past: dict[str, str]  # The cache's parts by their kinds, after the beams. Empty if it has none.

    def number(self, value: int) -> str:
        return self.graph.integers(value, scalar=True)

    def _range(self, end: str) -> str:
        return self.graph.op("Range", self.number(0), end, self.number(1))

    def _column(self, tensor: str) -> str:
        return self.graph.op("Unsqueeze", tensor, self.graph.integers(-1))

    @functools.cached_property
    def steps(self) -> str:
        return self.graph.size(self.x, 0, scalar=True)

    @functools.cached_property
    def held(self) -> str:
        """A scalar: the size of the past's axis of positions."""
        return self.graph.size(self.past["key"], 2, scalar=True) if self.past else self.number(0)

    @functools.cached_property
    def new_tokens(self) -> str:
        """[batch, time]: 0 for padding."""
        return self.graph.cast("attention_mask", "int64")

    @functools.cached_property
    def all_tokens(self) -> str:
        """[batch, position]: the same with the past, of a cache that keeps its padding."""
        graph = self.graph
        if "tokens" not in self.past:
            return self.new_tokens
        earlier = graph.cast(
            graph.op("Gather", self.past["tokens"], self.number(0), axis=1), "int64"
        )
        return graph.op("Concat", earlier, self.new_tokens, axis=1)

    @functools.cached_property
    def before(self) -> str:
        """[batch]: the tokens in a cache that keeps no padding."""
        if "length" in self.past:
            return self.graph.cast(self.past["length"], "int64")
        return self.graph.op("Expand", self.held, self.graph.size(self.x, 1))

    @functools.cached_property
    def counts(self) -> str:
        """[batch]: the new tokens."""
        graph = self.graph
        if graph.case.has_attention_mask:
            return graph.op("ReduceSum", self.new_tokens, graph.integers(1), keepdims=0)
        return graph.op("Expand", self.steps, graph.size(self.x, 1))

    @functools.cached_property
    def after(self) -> str:
        return self.graph.op("Add", self.before, self.counts)

    @functools.cached_property
    def filled(self) -> str:
        """A scalar: how many slots of a preallocated or growing cache are written, padding too."""
        longest = self.held
        if self.cache.layout is not Layout.GROWING:
            longest = self.graph.op("ReduceMax", self.before, keepdims=0)
        return self.graph.op("Add", longest, self.steps)

    @property
    def is_by_row(self) -> bool:
        """If not, `of_queries` and the mask have no batch axis."""
        return self.cache.has_length or self.graph.case.has_attention_mask

    def _counted(self, tokens: str) -> str:
        return self.graph.op("Sub", self.graph.op("CumSum", tokens, self.number(1)), self.number(1))

    @functools.cached_property
    def of_queries(self) -> str:
        """[batch, time]. Padding has the position of the token before it, or -1."""
        graph, op = self.graph, self.graph.op
        if not self.is_by_row:
            return op("Add", self._range(self.steps), self.held)
        if self.cache.has_tokens:
            start = op("Unsqueeze", self.held, graph.integers(0))
            return op(
                "Slice", self._counted(self.all_tokens), start, *map(graph.integers, (2**31 - 1, 1))
            )
        padded = graph.case.has_attention_mask
        within = self._counted(self.new_tokens) if padded else self._range(self.steps)
        return op("Add", self._column(self.before), within)

    def _of_keys(self, slots: str) -> str:
        """[batch, slot], with negative numbers where there is no token."""
        op, every = self.graph.op, self._range(slots)
        if self.cache.has_tokens:
            is_token = self.graph.cast(self.all_tokens, "bool")
            return op("Where", is_token, self._counted(self.all_tokens), self.number(-1))
        if self.cache.layout is Layout.SLIDING:
            return op("Add", op("Sub", self._column(self.after), slots), every)
        if self.cache.layout is Layout.RING:
            last = self._column(op("Sub", self.after, self.number(1)))
            age = op("Mod", op("Sub", op("Add", last, slots), every), slots)
            return op("Sub", last, age)
        return every

    def visible(self, slots: str) -> str:
        """A boolean mask over that many keys: [batch, 1, time, slot], or just the last two."""
        graph, op, reach, keys = self.graph, self.graph.op, self.of_queries, self._of_keys(slots)
        if not self.block.causal:
            last = op("Gather", reach, graph.integers(-1), axis=-1)
            reach = op("Expand", last, op("Shape", reach))
        keys = op("Unsqueeze", keys, graph.integers(-2))
        distance = op("Sub", self._column(reach), keys)
        mask = op("GreaterOrEqual", distance, self.number(0))
        if self.block.window:
            mask = op("And", mask, op("Less", distance, self.number(self.block.window)))
        if self.cache.has_tokens or self.cache.layout in (Layout.RING, Layout.SLIDING):
            mask = op("And", mask, op("GreaterOrEqual", keys, self.number(0)))
        return op("Unsqueeze", mask, graph.integers(1)) if self.is_by_row else mask

    def additive(self, mask: str) -> str:
        graph = self.graph
        carrier = graph.case.model.dtype.carrier
        added = (
            graph.constant(n, np.array(v, carrier)) for n, v in (("shown", 0), ("hidden", -np.inf))
        )
        return graph.narrow(graph.op("Where", mask, *added))

    @functools.cached_property
    def ids(self) -> str:
        """[batch, time], for a rotation."""
        graph = self.graph
        if self.is_by_row:
            return graph.op("Max", self.of_queries, self.number(0))
        shape = graph.op("Concat", graph.size(self.x, 1), graph.size(self.x, 0), axis=0)
        return graph.op("Expand", self.of_queries, shape)

    @functools.cached_property
    def tables(self) -> list[str]:
        graph, tables = self.graph, rotary_tables(self.block, self.graph.room).items()
        return [
            graph.narrow(graph.constant(n + self.cache.index, graph.typed(v))) for n, v in tables
        ]

    def rotated(self, flat: str, heads: int) -> str:
        """From and to [batch, time, width]."""
        graph, block = self.graph, self.block
        if graph.has(F.PLAIN_ROTARY) or graph.case.model.dtype is DType.FLOAT64:
            return self._plainly_rotated(flat, heads)
        given: dict[str, Any] = {
            "interleaved": graph.unless(0, int(block.interleaved)),
            "rotary_embedding_dim": graph.unless(0, block.rotated * block.partial),
            "num_heads": heads,
        }
        if graph.has(F.CONTRIB_ROTARY):
            graph.needs_opset(1, CONTRIB)
            each = graph.has(F.GIVEN_POSITIONS) or graph.case.has_attention_mask
            ids = self.ids if each else graph.sliced(self.before, 0, 1, 0)
            return graph.op("RotaryEmbedding", flat, ids, *self.tables, domain=CONTRIB, **given)
        graph.needs_opset(23)
        if graph.has(F.GIVEN_POSITIONS):
            return graph.op("RotaryEmbedding", flat, *self.tables, self.ids, **given)
        return graph.op("RotaryEmbedding", flat, *self._looked_up, **given)

    @functools.cached_property
    def _looked_up(self) -> list[str]:
        return [self.graph.op("Gather", table, self.ids) for table in self.tables]

    def _plainly_rotated(self, flat: str, heads: int) -> str:
        graph, op, count, size = self.graph, self.graph.op, self.block.rotated, self.block.key_size
        split = op("Reshape", flat, graph.integers(0, 0, heads, size))
        cos, sin = (op("Unsqueeze", table, graph.integers(2)) for table in self._looked_up)
        spans = [(0, count // 2, 3), (count // 2, count, 3)]
        interleaved = self.block.interleaved
        a, b = (
            graph.sliced(split, *s)
            for s in ([(0, count, 3, 2), (1, count, 3, 2)] if interleaved else spans)
        )
        parts = [
            op("Sub", op("Mul", a, cos), op("Mul", b, sin)),
            op("Add", op("Mul", b, cos), op("Mul", a, sin)),
        ]
        if interleaved:
            pairs = op("Concat", *map(self._column, parts), axis=4)
            parts = [op("Reshape", pairs, graph.integers(0, 0, heads, count))]
        parts += [graph.sliced(split, count, size, 3)] if count < size else []
        return op("Reshape", op("Concat", *parts, axis=3), graph.integers(0, 0, heads * size))
