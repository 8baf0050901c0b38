"""An attention block, spelled as by OpenVINO's exporters, so that it is fused with its cache."""

import functools

import numpy as np

from seqfuzz.oracles.backends.openvino.graph import OpenVinoGraph
from seqfuzz.oracles.stages.builder import call
from seqfuzz.oracles.stages.caches import Layout, rotary_tables
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import NORM_EPSILON, Attention
from seqfuzz.strategies.data.case import State
from seqfuzz.strategies.features import F

_END = 2**31 - 1
_ZERO, _ONE = "np.int64(0)", "np.int64(1)"


def _size(node: str, axis: int) -> str:
    return f"ops.gather(ops.shape_of({node}), {axis}, 0)"


def _range(end: str, start: str = _ZERO) -> str:
    return f'ops.range({start}, {end}, {_ONE}, "i64")'


class AttentionWriter:
    """Positions are int64. `rows` has the queries', as [batch, time] or [1, time]."""

    def __init__(self, graph: OpenVinoGraph, block: Attention, state: State, flow: str) -> None:
        self.graph, self.block, self.flow, self.cache = graph, block, flow, graph.cache(state)
        self.index, self.bind, self.is_padded = (
            state.name[1:],
            graph.bind,
            graph.case.has_attention_mask,
        )
        is_cached = graph.has(F.STATEFUL) or state.given is not None
        self.past = dict(zip(self.cache.kinds, graph.read(state), strict=True)) if is_cached else {}
        self.held = _size(self.past["key"], 2) if self.past else _ZERO
        if graph.takes_beams:
            self.past = {kind: f"ops.gather({node}, beams, 0)" for kind, node in self.past.items()}

    def write(self) -> str:
        """Return the code of the output."""
        graph, block = self.graph, self.block
        # `causal` aligns the first query with the first key, which is wrong once there is a past.
        has_order = bool(self.past or block.window or graph.has(F.EXPLICIT_MASK)) and block.causal
        masked = has_order or self.is_padded or self.cache.has_length or block.sinks is not None
        if (masked and not block.cross) or block.rotated:
            self._positions()
        queries, *fresh = map(self._projected, block.projections)
        keys, values = map(self._stored, ("key", "value"), fresh or ["", ""])
        mask = self._mask(keys) if masked else ""
        halves = [
            self._shared("key", keys, block.key_size),
            self._shared("value", values, block.value_size),
        ]
        y = self._attended(f"y{self.index}", [queries, *halves], mask)
        if block.second_queries is not None:
            again = self._by_head(self._product("s", y, block.second_queries), block.second_queries)
            y = f"ops.add({y}, {self._attended(f'second{self.index}', [again, *halves], mask)})"
        return self._without_padding(y) if self.is_padded else y

    def _without_padding(self, y: str) -> str:
        is_token = 'ops.convert(ops.unsqueeze(attention_mask, 2), "boolean")'
        return f"ops.select({is_token}, {y}, {self.graph.scalar(0)})"

    def _positions(self) -> None:
        graph, bind = self.graph, self.bind
        bind("steps", _size(self.flow, 1))
        new_tokens = 'ops.convert(attention_mask, "i64")'
        if self.cache.has_length:
            bind("before", f'ops.unsqueeze(ops.convert({self.past["length"]}, "i64"), 1)')
            bind("slots", f"ops.add(before, {_range('steps')})")
            counted = f"ops.add(before, ops.subtract(ops.cum_sum({new_tokens}, 1), {_ONE}))"
            bind("rows", counted if self.is_padded else "slots")
            bind("last", "ops.gather(rows, [-1], 1)")
            length = f'ops.convert(ops.squeeze(ops.add(last, {_ONE}), 1), "i32")'
            graph.assign(f"length{self.index}", length)
        elif self.is_padded:
            bind("tokens", "ops.unsqueeze(attention_mask, 1)")
            if graph.has(F.STATEFUL):
                bind("tokens", f"tokens{self.index}")
            elif self.past:
                bind("tokens", f"ops.concat([{self.past['tokens']}, tokens], 2)")
            bind("counted", f'ops.subtract(ops.cum_sum(ops.convert(tokens, "i64"), 2), {_ONE})')
            start = "ops.unsqueeze(ops.negative(steps), 0)"
            bind("rows", f"ops.squeeze(ops.slice(counted, {start}, [{_END}], [1], [2]), 1)")
        else:
            bind("before", self.held)
            bind("total", "ops.add(steps, before)")
            bind("rows", f"ops.unsqueeze({_range('total', 'before')}, 0)")

    def _product(self, name: str, flow: str, weights: Array) -> str:
        matrix = self.graph.weights(f"W{name}{self.index}", weights.reshape(-1, weights.shape[-1]))
        return f"ops.matmul({flow}, {matrix}, False, True)"

    def _by_head(self, flat: str, weights: Array) -> str:
        return (
            f"ops.transpose(ops.reshape({flat}, {[0, 0, *weights.shape[:2]]}, True), [0, 2, 1, 3])"
        )

    def _projected(self, name: str) -> str:
        graph, (weights, offset), node = self.graph, self.block.projections[name], name + self.index
        flat = self._product(name, self.flow, weights)
        if offset is not None:
            flat = f"ops.add({flat}, {graph.weights(f'B{node}', offset.reshape(1, 1, -1))})"
        self.bind(node, self._by_head(flat, weights))
        if (gain := self.block.gains.get(name)) is not None:
            normalised = graph.rms_normalised(node, NORM_EPSILON)
            self.bind(node, f"ops.multiply({normalised}, {graph.weights(f'G{node}', gain)})")
        return self._rotated(node, len(weights)) if self.block.rotated and name != "v" else node

    def _rotated(self, node: str, heads: int) -> str:
        graph, block, bind, count = self.graph, self.block, self.bind, self.block.rotated
        for name, table in rotary_tables(block, graph.room).items():
            whole = table.repeat(2, axis=1) if block.interleaved else np.tile(table, 2)
            constant = graph.narrow(graph.array(f"{name}{self.index}", whole))
            bind(name, f"ops.unsqueeze(ops.gather({constant}, ops.maximum(rows, {_ZERO}), 0), 1)")

        def part(start: int, end: int, step: int = 1) -> str:
            return f"ops.slice({node}, [{start}], [{end}], [{step}], [3])"

        halves = (part(0, count // 2), part(count // 2, count))
        a, b = (part(0, count, 2), part(1, count, 2)) if block.interleaved else halves
        minus_b = f"ops.multiply({b}, {graph.scalar(-1)})"
        if block.interleaved:
            bind("pairs", f"ops.concat([ops.unsqueeze({minus_b}, 4), ops.unsqueeze({a}, 4)], 4)")
            bind("turned", f"ops.reshape(pairs, [0, {heads}, 0, {count}], True)")
        else:
            bind("turned", f"ops.concat([{minus_b}, {a}], 3)")
        kept = f"ops.multiply({part(0, count) if block.partial else node}, cos)"
        rotated = f"ops.add({kept}, ops.multiply(turned, sin))"
        return bind(
            node, f"ops.concat([{rotated}, {part(count, _END)}], 3)" if block.partial else rotated
        )

    def _stored(self, kind: str, new: str) -> str:
        """Assign the cache's next keys or values, and return those to attend to."""
        past, layout, name = self.past.get(kind), self.cache.layout, kind + self.index
        if not (past and new):
            # An input that is returned as it is would lose its name to the output.
            copied = f"ops.convert_like({past}, {self.flow})"
            stored = (
                self.bind(f"all_{name}", past if self.graph.has(F.STATEFUL) else copied)
                if past
                else new
            )
        elif layout in (Layout.GROWING, Layout.SLIDING):
            stored = self.bind(f"all_{name}", f"ops.concat([{past}, {new}], 2)")
        else:
            slots = (
                f"ops.mod(slots, np.int64({self.cache.capacity}))"
                if layout is Layout.RING
                else "slots"
            )
            update = f"ops.scatter_update({past}, ops.gather({slots}, 0, 0), {new}, 2)"
            if self.is_padded:
                each = f"ops.broadcast(ops.unsqueeze({slots}, [1, 3]), ops.shape_of({new}))"
                update = f"ops.scatter_elements_update({past}, {each}, {new}, 2)"
            stored = self.bind(f"all_{name}", update)
        latest = f"ops.slice({stored}, [{-self.cache.capacity}], [{_END}], [1], [2])"
        self.graph.assign(name, self.graph.widen(latest if layout is Layout.SLIDING else stored))
        return stored

    def _shared(self, kind: str, node: str, size: int) -> str:
        heads, groups = self.block.heads, self.block.groups
        if heads == groups:
            return node
        copies = [1, 1, heads // groups, 1, 1]
        wide = f'ops.broadcast(ops.unsqueeze({node}, 2), {copies}, None, "BIDIRECTIONAL")'
        return self.bind(
            f"shared_{kind}{self.index}", f"ops.reshape({wide}, {[0, heads, -1, size]}, True)"
        )

    def _mask(self, keys: str) -> str:
        graph, block, bind, layout = self.graph, self.block, self.bind, self.cache.layout
        if block.cross:
            return graph.scalar(0)
        # The keys' positions, which are negative where there is no token.
        capacity, shown = f"np.int64({self.cache.capacity})", []
        if self.cache.has_tokens:
            bind("columns", "counted")
            shown.append('ops.convert(tokens, "boolean")')
        elif layout in (Layout.GROWING, Layout.PREALLOCATED):
            bind("columns", _range("total" if layout is Layout.GROWING else capacity))
        else:
            count = _size(keys, 2)
            age = f"ops.subtract(ops.subtract({count}, {_ONE}), {_range(count)})"
            if layout is Layout.RING:
                turn = f"ops.subtract(ops.add(last, {capacity}), {_range(capacity)})"
                age = f"ops.mod({turn}, {capacity})"
            bind("columns", f"ops.unsqueeze(ops.subtract(last, {age}), 1)")
            shown.append(f"ops.greater_equal(columns, {_ZERO})")
        reach = (
            "rows"
            if block.causal
            else "ops.broadcast(ops.gather(rows, [-1], 1), ops.shape_of(rows))"
        )
        bind("distance", f"ops.subtract(ops.unsqueeze({reach}, 2), columns)")
        shown += [f"ops.less(distance, np.int64({block.window}))"] * bool(block.window)
        mask = f"ops.greater_equal(distance, {_ZERO})"
        for condition in shown:
            mask = f"ops.logical_and({mask}, {condition})"
        if graph.has(F.ADDITIVE_MASK):
            mask = f"ops.select({mask}, {graph.scalar(0)}, {graph.scalar(float('-inf'))})"
        if graph.has(F.ROW_MASKS):
            shape = (
                f"ops.concat([ops.gather(ops.shape_of({self.flow}), [0], 0), np.int64([1, 1])], 0)"
            )
            mask = f'ops.broadcast({mask}, {shape}, None, "BIDIRECTIONAL")'
        return bind(f"mask{self.index}", f"ops.unsqueeze({mask}, 1)")

    def _attended(self, name: str, inputs: list[str], mask: str) -> str:
        graph, block = self.graph, self.block
        causal = self._is_causal(mask)
        if block.sinks is None:
            inputs += [mask or "None", *([graph.scalar(block.scale)] if block.scale else [])]
            self.bind(
                name, call("ops.scaled_dot_product_attention", *inputs, causal=causal or None)
            )
        else:  # The Python function has no argument for them.
            inputs += [mask, graph.scalar(block.scale or block.key_size**-0.5), self._sinks]
            nodes = f"ov.utils.types.as_nodes({', '.join(inputs)})"
            factory = 'ov.utils.node_factory.NodeFactory("opset13")'
            self.bind(
                name,
                f'{factory}.create("ScaledDotProductAttention", {nodes}, {{"causal": {causal}}})',
            )
        width = block.heads * block.value_size
        return f"ops.reshape(ops.transpose({name}, [0, 2, 1, 3]), [0, 0, {width}], True)"

    @functools.cached_property
    def _sinks(self) -> str:
        assert self.block.sinks is not None
        return self.graph.weights(f"sinks{self.index}", self.block.sinks.reshape(1, -1, 1, 1))

    def _is_causal(self, mask: str) -> bool:
        return self.block.causal and not mask
