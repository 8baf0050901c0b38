"""An attention block in ONNX: as `Attention`, `GroupQueryAttention` or `MultiHeadAttention`."""

import attrs
import numpy as np

from seqfuzz.oracles.backends.onnx.graph import CONTRIB, OnnxGraph
from seqfuzz.oracles.backends.onnx.positions import Positions
from seqfuzz.oracles.stages.caches import Layout
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import NORM_EPSILON, Attention
from seqfuzz.strategies.data.case import State
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F

_SWAP, _HEADS_FIRST = [1, 0, 2], [0, 2, 1, 3]
_HALVES = ("key", "value")
_END = 2**31 - 1
_OWN_ROTATION = 16  # GroupQueryAttention turns only a multiple of this many elements by itself.
_LOWEST = -3e38  # MultiHeadAttention's default of -10000 would let large scores through a mask.


class AttentionWriter:
    """Between its steps, queries, keys and values are [batch, time, width]."""

    def __init__(self, graph: OnnxGraph, block: Attention, state: State, x: str) -> None:
        self.graph, self.block, self.cache = graph, block, graph.cache(state)
        self.op, self.is_padded = graph.op, graph.case.has_attention_mask
        held, finals = (dict(zip(self.cache.kinds, p, strict=True)) for p in graph.ports(state))
        self.finals, self.past = finals, {kind: name for kind, name in held.items() if name}
        for kind in self.past if graph.takes_beams else ():
            if not (self.cache.has_origins and kind in _HALVES):
                self.past[kind] = self.op("Gather", self.past[kind], "beams")
        self.at = self._positions(x)

    def _positions(self, x: str) -> Positions:
        return Positions(self.graph, self.block, self.cache, x, self.past)

    def write(self, result: str) -> None:
        graph = self.graph
        if graph.has(F.GROUP_QUERY):
            y = self._group_query()
        else:
            y = self._multi_head() if graph.has(F.MULTI_HEAD) else self._standard()
        if self.finals.get("length"):
            graph.cast(self.at.after, "int32", self.finals["length"])
        if self.finals.get("tokens"):
            tokens = self.op("Unsqueeze", self.at.all_tokens, graph.integers(1))
            graph.cast(tokens, "int32", self.finals["tokens"])
        if self.is_padded and not graph.has(F.PADDED_QUERIES):
            y = self._without_padding(y)
        self.op("Transpose", y, into=result, perm=_SWAP)

    def _without_padding(self, y: str) -> str:
        graph = self.graph
        is_token = graph.cast(self.op("Unsqueeze", self.at.new_tokens, graph.integers(2)), "bool")
        return self.op("Where", is_token, y, graph.scalar("zero", 0))

    def _weights(self, name: str, values: Array) -> str:
        return self.graph.weights(name + self.cache.index, values)

    def _projected(self, with_bias: bool = True, with_rotation: bool = True) -> list[str]:
        graph, op, parts = self.graph, self.op, []
        for name, (weights, offset) in self.block.projections.items():
            matrix = self._weights(name.upper(), weights.reshape(-1, weights.shape[-1]).T)
            flat = op("MatMul", self.at.x, matrix)
            if offset is not None and with_bias:
                flat = op("Add", flat, self._weights(f"B{name}", offset.ravel()))
            flat = op("Transpose", flat, perm=_SWAP)
            if (gain := self.block.gains.get(name)) is not None:
                graph.needs_opset(23)
                split = op("Reshape", flat, graph.integers(0, 0, *weights.shape[:2]))
                split = op(
                    "RMSNormalization", split, self._weights(f"G{name}", gain), epsilon=NORM_EPSILON
                )
                flat = op("Reshape", split, graph.integers(0, 0, weights[..., 0].size))
            if self.block.rotated and name != "v" and with_rotation:
                flat = self.at.rotated(flat, len(weights))
            parts.append(flat)
        return parts

    def _by_head(self, flat: str, heads: int, size: int, into: str = "") -> str:
        split = self.op("Reshape", flat, self.graph.integers(0, 0, heads, size))
        return self.op("Transpose", split, into=into, perm=_HEADS_FIRST)

    def _halves_by_head(self, fresh: list[str], into: list[str] | None = None) -> list[str]:
        sizes = (self.block.key_size, self.block.value_size)
        each = zip(fresh, sizes, into or ["", ""], strict=True)
        return [self._by_head(flat, self.block.groups, size, name) for flat, size, name in each]

    def _presents(self) -> list[str]:
        return [self.finals[kind] or self.graph.fresh("present") for kind in _HALVES]

    def _pasts(self) -> list[str]:
        return [self.past.get(kind, "") for kind in _HALVES]

    def _stored(self, fresh: list[str]) -> list[str]:
        """Update the cache outside the operator. Return the keys and values to attend to."""
        graph, op, layout = self.graph, self.op, self.cache.layout
        if not self.past:
            return self._halves_by_head(fresh, self._presents())
        stored = []
        news = self._halves_by_head(fresh) if fresh else ["", ""]
        for past, new, final in zip(self._pasts(), news, self._presents(), strict=True):
            if not new:
                op("Identity", past, into=final)
                stored.append(past)
            elif layout is Layout.GROWING:
                stored.append(op("Concat", past, new, into=final, axis=2))
            elif layout is Layout.SLIDING:
                stored.append(op("Concat", past, new, axis=2))
                op(
                    "Slice",
                    stored[-1],
                    *map(graph.integers, (-self.cache.capacity, _END, 2)),
                    into=final,
                )
            else:
                graph.needs_opset(24)
                mode = "circular" if layout is Layout.RING else None
                stored.append(op("TensorScatter", past, new, self.at.before, into=final, mode=mode))
        return stored

    def _standard(self) -> str:
        graph, block, at, (queries, *fresh) = self.graph, self.block, self.at, self._projected()
        in_operator = (
            self.cache.layout is Layout.GROWING and not block.cross and block.sinks is None
        )
        if not in_operator:
            keys, values = self._stored(fresh)
            y = self._on_stored(queries, keys, values)
        else:
            # The operator returns a cache only if it is given one.
            keys, values = self._presents() if self.past else self._stored(fresh)
            masked = self.is_padded or (block.causal and graph.has(F.EXPLICIT_MASK))
            inputs = [queries, *fresh]
            if not graph.has(F.FLAT_HEADS):
                halves = self._halves_by_head(fresh) if self.past else [keys, values]
                inputs = [self._by_head(queries, block.heads, block.key_size), *halves]
            inputs += [self._mask(at.filled) if masked else "", *self._pasts()]
            y = self._attention(
                inputs, [keys, values] * bool(self.past), masked, graph.has(F.FLAT_HEADS)
            )
        if block.second_queries is None:
            return y
        matrix = self._weights(
            "S", block.second_queries.reshape(-1, block.second_queries.shape[-1]).T
        )
        return self.op("Add", y, self._on_stored(self.op("MatMul", y, matrix), keys, values))

    def _mask(self, slots: str) -> str:
        mask = self.at.visible(slots)
        return self.at.additive(mask) if self.graph.has(F.ADDITIVE_MASK) else mask

    def _on_stored(self, queries: str, keys: str, values: str) -> str:
        graph, block, at, op = self.graph, self.block, self.at, self.op
        inputs = [self._by_head(queries, block.heads, block.key_size), keys, values]
        is_preallocated = self.cache.layout is Layout.PREALLOCATED
        if block.sinks is not None:
            return self._attention(self._with_sinks(*inputs), [], masked=True)
        if block.cross:
            return self._attention(inputs, [], masked=False)
        if is_preallocated and graph.has(F.SHORT_MASK):
            graph.needs_opset(24)
            return self._attention([*inputs, self._mask(at.filled)], [], masked=True)
        # Under a causal mask, padding on the right is hidden from every token as it is.
        sees_padding = self.is_padded and (graph.has(F.PADDED_QUERIES) or not block.causal)
        if is_preallocated and not (sees_padding or graph.has(F.EXPLICIT_MASK)):
            written = op("Add", at.before, at.steps)
            return self._attention([*inputs, "", "", "", written], [], masked=False)
        mask = self._mask(graph.size(keys, 2, scalar=True))
        return self._attention([*inputs, mask], [], masked=True)

    def _with_sinks(self, queries: str, keys: str, values: str) -> list[str]:
        """The operator has none, so a key and a value of zeros get the sink as their mask."""
        graph, op, sinks = self.graph, self.op, self.block.sinks
        assert sinks is not None
        sinks_by_head = self._weights("sinks", sinks.reshape(1, -1, 1, 1))
        mask = self.at.additive(self.at.visible(graph.size(keys, 2, scalar=True)))
        mask = op("Expand", mask, graph.integers(1, len(sinks), 1, 1))
        column = op("Expand", sinks_by_head, op("Shape", graph.sliced(mask, 0, 1, 3)))
        longer = (
            op("Pad", part, graph.integers(0, 0, 0, 0, 0, 0, 1, 0)) for part in (keys, values)
        )
        return [queries, *longer, op("Concat", mask, column, axis=3)]

    def _attention(
        self, inputs: list[str], presents: list[str], masked: bool, flat: bool = False
    ) -> str:
        graph, block = self.graph, self.block
        window = None if masked or block.window is None else block.window - 1
        graph.needs_opset(23 if window is None else 25)
        # A mask for padding leaves the order to the operator too, where that knows the past.
        knows_order = not masked or (len(inputs) > 4 and not graph.has(F.EXPLICIT_MASK))
        y = graph.node(
            "Attention",
            inputs,
            [graph.fresh("attended"), *presents],
            is_causal=graph.unless(0, int(block.causal and knows_order)),
            left_window_size=window,
            q_num_heads=block.heads if flat else None,
            kv_num_heads=block.groups if flat else None,
            scale=block.scale,
            softcap=graph.unless(0.0, block.softcap or 0.0),
        )
        if flat:
            return y
        joined = graph.integers(0, 0, block.heads * block.value_size)
        return self.op("Reshape", self.op("Transpose", y, perm=_HEADS_FIRST), joined)

    def _group_query(self) -> str:
        graph, block, at, op, step = self.graph, self.block, self.at, self.op, self.cache.step
        graph.needs_opset(1, CONTRIB)
        apart = graph.has(F.CONTRIB_ROTARY) or graph.has(F.PLAIN_ROTARY)
        rotates = bool(block.rotated) and block.rotated % _OWN_ROTATION == 0 and not apart
        rotates &= block.key_size % _OWN_ROTATION == 0
        qkv = self._projected(with_rotation=not rotates)
        qkv = [op("Concat", *qkv, axis=2), "", ""] if graph.has(F.PACKED_QKV) else qkv
        lengths = (op("Sub", at.after, at.number(1)), at.filled)
        bias = ""
        if graph.has(F.ADDITIVE_MASK) and (block.causal or self.is_padded):
            # It is indexed by position, whatever the cache holds.
            by_position = attrs.evolve(
                at, cache=attrs.evolve(self.cache, layout=Layout.PREALLOCATED)
            )
            bias = at.additive(by_position.visible(at.filled))
            bias = bias if at.is_by_row else op("Unsqueeze", bias, graph.integers(0, 1))
        scale = graph.constant("cache_scale", np.array([step], np.float32)) if step else ""
        graph.remarks |= {"cache step": [step]} if step else {}
        features = features_of(graph.case)
        counted = F.CHUNKED in features and (F.BATCHED in features or self.is_padded)
        return graph.node(
            "GroupQueryAttention",
            [
                *(*qkv, *self._pasts(), *(graph.cast(tensor, "int32") for tensor in lengths)),
                *(at.tables if rotates else ["", ""]),
                at.ids if rotates and graph.has(F.GIVEN_POSITIONS) else "",
                bias,
                "" if block.sinks is None else self._weights("sinks", block.sinks),
                *(scale, scale, "", ""),
                graph.cast(at.counts, "int32") if counted and self.past else "",
            ],
            [graph.fresh("attended"), *self._presents()],
            domain=CONTRIB,
            num_heads=block.heads,
            kv_num_heads=block.groups,
            causal=None if block.causal else 0,
            local_window_size=graph.unless(-1, block.window or -1),
            sliding_window_cache=1 if self.cache.layout is Layout.SLIDING else None,
            do_rotary=graph.unless(0, int(rotates)),
            rotary_interleaved=graph.unless(0, int(rotates and block.interleaved)),
            scale=block.scale,
            softcap=graph.unless(0.0, block.softcap or 0.0),
            **dict.fromkeys(("k_quant_type", "v_quant_type"), "PER_TENSOR" if step else None),
            kv_cache_bit_width=8 if step else None,
        )

    def _multi_head(self) -> str:
        graph, block, at, op = self.graph, self.block, self.at, self.op
        graph.needs_opset(1, CONTRIB)
        offsets = [offset for _, offset in block.projections.values() if offset is not None]
        adds_bias = len(offsets) == 3 and not block.rotated and block.query_gain is None
        queries, *fresh = self._projected(with_bias=not adds_bias)
        bias = self._weights("B", np.concatenate(offsets, axis=None)) if adds_bias else ""
        if block.cross:
            inputs, presents = [queries, *self._stored(fresh)], []
        else:
            inputs = [queries, *fresh, bias, *self._multi_head_masks(), *self._pasts()]
            presents = self._presents()
        if self.cache.has_length:
            inputs.append(graph.cast(graph.sliced(at.before, 0, 1, 0), "int32"))
        if self.cache.has_origins:  # The new positions are in each beam's own row.
            slots = op("Range", at.number(0), at.number(self.cache.capacity), at.number(1))
            rows = op("Range", at.number(0), graph.size(at.x, 1, scalar=True), at.number(1))
            own, before = (
                op("Unsqueeze", tensor, graph.integers(1)) for tensor in (rows, at.before)
            )
            is_past, final = op("Less", slots, before), self.finals["origins"]
            origins = op(
                "Where", is_past, self.past["origins"], graph.cast(own, "int32"), into=final
            )
            inputs.append(op("Unsqueeze", origins, graph.integers(0)))
        return graph.node(
            "MultiHeadAttention",
            inputs,
            [graph.fresh("attended"), *presents],
            domain=CONTRIB,
            num_heads=block.heads,
            unidirectional=graph.unless(0, int(block.causal and not graph.has(F.EXPLICIT_MASK))),
            mask_filter_value=_LOWEST,
            scale=block.scale,
        )

    def _multi_head_masks(self) -> list[str]:
        """`key_padding_mask` and `attention_bias`."""
        graph, at, op = self.graph, self.at, self.op
        if not (self.block.window or graph.has(F.EXPLICIT_MASK)):
            return [graph.cast(at.all_tokens, "int32") if self.is_padded else "", ""]
        shape = op("Concat", graph.size(at.x, 1), graph.integers(1, 1, 1), axis=0)
        mask = op("Expand", at.visible(at.filled), shape)
        if graph.has(F.ADDITIVE_MASK):
            return ["", at.additive(mask)]
        return [graph.cast(op("Squeeze", mask, graph.integers(1)), "int32"), ""]
