"""An attention block in torch. `x` is [time, batch, width]."""

from collections.abc import Iterator

import numpy as np

from seqfuzz.oracles.backends.torch.module import TorchModule
from seqfuzz.oracles.stages.builder import call
from seqfuzz.oracles.stages.caches import Layout, rotary_tables
from seqfuzz.oracles.stages.example import EXAMPLE_PAST
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import NORM_EPSILON, Attention
from seqfuzz.strategies.data.case import State, final
from seqfuzz.strategies.features import F


def _range(end: object) -> str:
    return f"torch.arange({end}, device=x.device)"


class AttentionWriter:
    """`rows` has the queries' positions, as [batch, time] or [1, time]."""

    def __init__(self, module: TorchModule, block: Attention, state: State) -> None:
        self.module, self.block, self.cache, self.index = (
            module,
            block,
            module.cache(state),
            state.name[1:],
        )
        self.is_padded = module.case.has_attention_mask
        self.past = {kind: kind + self.index for kind in self.cache.kinds if module.takes_state}

    def lines(self) -> Iterator[str]:
        module, block = self.module, self.block
        for name in self.past.values() if module.takes_beams else ():
            yield f"{name} = {name}.index_select(0, beams)"
        # `is_causal` aligns the first query with the first key, which is wrong after a past.
        has_order = bool(self.past or block.window or module.has(F.EXPLICIT_MASK)) and block.causal
        masked = has_order or self.is_padded or self.cache.has_length or block.sinks is not None
        is_causal = block.causal and not masked
        masked |= block.causal and module.has(F.ATTENTION_LAYER)
        if (masked and not block.cross) or block.rotated:
            yield from self._positions()
        for name in block.projections:
            yield from self._projected(name)
        yield from (*self._stored("key", "k"), *self._stored("value", "v"))
        yield from self._mask() if masked else ()
        if module.has(F.ATTENTION_LAYER):
            yield from self._attention_layer(masked, is_causal)
            return
        yield f"y = {self._attended(masked, is_causal)}"
        if block.second_queries is not None:
            yield f"q = {self._by_head('second', 'y', block.second_queries, None)}"
            yield f"y = y + {self._attended(masked, is_causal)}"
        zeroed = self.is_padded and not module.has(F.PADDED_QUERIES)
        yield "x = y.masked_fill(attention_mask.t()[:, :, None] == 0, 0)" if zeroed else "x = y"

    def _positions(self) -> Iterator[str]:
        steps = _range("x.size(0)")
        if self.cache.has_length:
            length = self.past["length"]
            yield f"slots = {length}[:, None] + {steps}"
            yield (
                f"rows = {length}[:, None] + attention_mask.cumsum(1) - 1"
                if self.is_padded
                else "rows = slots"
            )
            yield f"{final(length)} = (rows[:, -1] + 1).int()"
        elif self.is_padded:
            tokens, new = f"tokens{self.index}", "attention_mask[:, None]"
            yield f"{final(tokens)} = " + (f"torch.cat([{tokens}, {new}], 2)" if self.past else new)
            yield f"columns = {final(tokens)}.cumsum(2) - 1"
            yield f"rows = columns[:, 0, {f'{tokens}.size(2)' if self.past else ''}:]"
        else:
            yield f"rows = {steps}[None]" + (f" + {self.past['key']}.size(2)" if self.past else "")

    def _by_head(self, name: str, flow: str, weights: Array, offset: Array | None) -> str:
        matrix, bias = (
            weights.reshape(-1, weights.shape[-1]),
            offset if offset is None else offset.ravel(),
        )
        split = call("view", "x.size(0)", "x.size(1)", *weights.shape[:2])
        linear = self.module.linear(name + self.index, matrix, bias)
        return f"{linear}({flow}).{split}.permute(1, 2, 0, 3)"

    def _projected(self, name: str) -> Iterator[str]:
        module, block, count = self.module, self.block, self.block.rotated
        yield f"{name} = {self._by_head(f'to_{name}', 'x', *block.projections[name])}"
        if (gain := block.gains.get(name)) is not None:
            root = f"torch.rsqrt({name}.pow(2).mean(-1, keepdim=True) + {NORM_EPSILON})"
            yield f"{name} = {name} * {root} * {module.buffer(f'gain_{name}{self.index}', gain)}"
        if not count or name == "v":
            return
        for kind, table in (
            rotary_tables(block, module.room + EXAMPLE_PAST).items() if name == "q" else ()
        ):
            yield f"{kind} = {module.buffer(kind + self.index, table)}[rows.clamp(min=0)][:, None]"
        sides = (
            (f":{count}:2", f"1:{count}:2")
            if block.interleaved
            else (f":{count // 2}", f"{count // 2}:{count}")
        )
        yield f"a, b = {name}[..., {sides[0]}], {name}[..., {sides[1]}]"
        parts = "[a * cos - b * sin, b * cos + a * sin]"
        turned = (
            f"torch.stack({parts}, -1).flatten(3)"
            if block.interleaved
            else f"torch.cat({parts}, -1)"
        )
        yield f"{name} = " + (
            f"torch.cat([{turned}, {name}[..., {count}:]], -1)" if block.partial else turned
        )

    def _stored(self, kind: str, new: str) -> Iterator[str]:
        """Bind `new` to all that is attended to, and the part's next value."""
        module, past, layout = self.module, self.past.get(kind), self.cache.layout
        if self.block.cross:
            yield f"{new} = {past}"
        elif layout in (Layout.GROWING, Layout.SLIDING):
            yield from [f"{new} = torch.cat([{past}, {new}], 2)"] * bool(past)
        else:
            slots = f"(slots % {self.cache.capacity})" if layout is Layout.RING else "slots"
            in_place = module.has(F.IN_BUFFERS) and not (
                module.takes_beams or module.has(F.THROUGH_VIEWS)
            )
            module.written_in_place |= {kind + self.index} if in_place else set()
            method, where = "index_copy", f"{slots}[0]"
            if self.is_padded:
                method, where = "scatter", f"{slots}[:, None, :, None].expand_as({new})"
            yield f"{new} = {past}.{method}{'_' * in_place}(2, {where}, {new})"
        latest = f"[:, :, -{self.cache.capacity}:]" * (layout is Layout.SLIDING)
        yield f"{final(kind + self.index)} = {new}{latest}"

    def _mask(self) -> Iterator[str]:
        module, block, layout, capacity = (
            self.module,
            self.block,
            self.cache.layout,
            self.cache.capacity,
        )
        every, shown = _range("k.size(2)"), ["distance >= 0"]
        if block.cross:
            yield "mask = torch.ones([1, 1, q.size(2), k.size(2)], device=x.device) > 0"
        else:
            if self.cache.has_tokens:
                shown.append(f"{final(f'tokens{self.index}')} != 0")
            elif layout in (Layout.GROWING, Layout.PREALLOCATED):
                yield f"columns = {every}"
            else:
                age = f"k.size(2) - 1 - {every}"
                if layout is Layout.RING:
                    age = f"(rows[:, -1:, None] + {capacity} - {every}) % {capacity}"
                yield f"columns = rows[:, -1:, None] - ({age})"
                shown.append("columns >= 0")
            reach = "rows" if block.causal else "rows[:, -1:].expand_as(rows)"
            yield f"distance = {reach}[:, :, None] - columns"
            shown += [f"distance < {block.window}"] * bool(block.window)
            yield f"mask = ({' & '.join(f'({condition})' for condition in shown)})[:, None]"
        if module.has(F.ADDITIVE_MASK) or block.sinks is not None:
            yield 'mask = torch.zeros_like(mask, dtype=x.dtype).masked_fill(~mask, float("-inf"))'
        if block.sinks is not None:  # A key and a value of zeros get the sink as their mask.
            sinks = module.buffer(f"sinks{self.index}", block.sinks.reshape(1, -1, 1, 1))
            yield f"mask = mask.expand(-1, {block.heads}, -1, -1)"
            yield f"mask = torch.cat([mask, {sinks}.expand_as(mask[..., :1])], 3)"
            yield from (f"{name} = torch.nn.functional.pad({name}, [0, 0, 0, 1])" for name in "kv")

    def _attended(self, masked: bool, is_causal: bool) -> str:
        attending = call(
            "torch.nn.functional.scaled_dot_product_attention",
            *("q", "k", "v", *["mask"] * masked),
            is_causal=is_causal or None,
            scale=self.block.scale,
            enable_gqa=self.block.heads > self.block.groups or None,
        )
        return f"{attending}.permute(2, 0, 1, 3).flatten(2)"

    def _attention_layer(self, masked: bool, is_causal: bool) -> Iterator[str]:
        """It keeps no cache, so it gets projected inputs, and projects them by the identity."""
        module, block = self.module, self.block
        same = np.eye(block.heads * block.value_size)
        made = call("torch.nn.MultiheadAttention", len(same), block.heads, bias=False)
        weights = {"in_proj_weight": np.tile(same, (3, 1)), "out_proj.weight": same}
        hidden = "mask[0, 0]" if module.has(F.ADDITIVE_MASK) else "~mask[0, 0]"
        yield "x, _ = " + call(
            module.add(f"layer{self.index}", made, **weights),
            *(f"{part}.permute(2, 0, 1, 3).flatten(2)" for part in "qkv"),
            *[f"attn_mask={hidden}"] * masked,
            need_weights=module.has(F.WITH_SCORES),
            is_causal=is_causal or None,
        )
