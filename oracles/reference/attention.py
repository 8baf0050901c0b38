"""What an attention block returns."""

from collections.abc import Hashable

import attrs
import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.feedforward import transform
from seqfuzz.oracles.reference.mixing import flattened, joined_in_time
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.attention import NORM_EPSILON, Attention
from seqfuzz.strategies.blocks.normalisation import Normalisation


@attrs.frozen(eq=False)
class Attending:
    """One inference. A token's position is the number of tokens before it, padding aside."""

    block: Attention
    math: Exact
    site: Hashable
    tokens: Array  # [position, batch], of the past and the new steps. False for padding.
    keeps_padded: bool = False  # Whether padding attends as its row's last token does, or gives 0.

    def run(self, x: Array, past: Array) -> tuple[Array, Array]:
        """The output and the next cache."""
        block, math, steps = self.block, self.math, x.shape[1]
        queries, *fresh = (self._projected(name, x) for name in block.projections)
        cache = past
        if fresh:
            cache = joined_in_time(past, np.concatenate([*map(flattened, fresh)], axis=-1))
        y = self._attended("first", queries, cache)
        if block.second_queries is not None:
            again = math.dot((self.site, "again"), [(block.second_queries, y)], None)
            y = math.add((self.site, "both"), y, self._attended("second", again, cache))
        return y if self.keeps_padded else np.where(self.tokens[-steps:, :, None], y, 0), cache

    def stored(self, cache: Array) -> tuple[Array, Array]:
        """Its keys and values, as the runtime's cache gives them back."""
        keys, values = self.block.split(cache)
        cached = self.math.cached
        return cached((self.site, "keys"), keys, True), cached((self.site, "values"), values, False)

    @property
    def _positions(self) -> Array:
        """Padding has that of the token before it, or -1."""
        return np.asarray(self.tokens.cumsum(axis=0) - 1)

    def _rotary_positions(self, steps: int) -> Array:
        return np.maximum(self._positions[-steps:], 0)

    def _visible(self, steps: int, length: int) -> Array:
        """[batch, query, key]"""
        positions, tokens = self._positions.T, self.tokens.T
        distance = positions[:, -steps:, None] - positions[:, None, :length]
        ordered = (distance >= 0) | (not self.block.causal)
        near = distance < (self.block.window or np.inf)
        return np.asarray(ordered & near & tokens[:, None, :length])

    def _projected(self, name: str, x: Array) -> Array:
        """[run, time, batch, head, size]"""
        weights, offset = self.block.projections[name]
        heads = self.math.dot(
            (self.site, name), [(weights, x)], offset if offset is None else offset[None]
        )
        if (gain := self.block.gains.get(name)) is not None:
            norm = Normalisation(gain, rms=True, epsilon=NORM_EPSILON)
            heads = transform(norm, self.math, (self.site, name, "norm"), heads)
        return self._rotated(name, heads) if self.block.rotated and name != "v" else heads

    def _rotated(self, name: str, heads: Array) -> Array:
        count, turned = self.block.rotated, heads.copy()
        angles = self.block.angles(self._rotary_positions(heads.shape[1]))[:, :, None]
        sides = (slice(count // 2), slice(count // 2, count))
        if self.block.interleaved:
            sides = (slice(0, count, 2), slice(1, count, 2))
        a, b = (heads[..., side] for side in sides)
        cos, sin = np.cos(angles), np.sin(angles)
        for n, (side, first, second) in enumerate(
            zip(sides, (a * cos, b * cos), (-b * sin, a * sin), strict=True)
        ):
            # The tables are rounded, and so are the products.
            size = 2 * (abs(first) + abs(second))
            turned[..., side] = self.math.rounded((self.site, name, n), first + second, size)
        return turned

    def _attended(self, layer: str, queries: Array, cache: Array) -> Array:
        block, math, site = self.block, self.math, (self.site, layer)
        keys, values = (p.repeat(block.heads // block.groups, axis=3) for p in self.stored(cache))
        # From here on, [run, batch, head, position, size]. A runtime may scale either side first.
        queries, keys, values = (part.transpose(0, 2, 3, 1, 4) for part in (queries, keys, values))
        queries = math.rounded((site, "scaled queries"), queries, abs(queries))
        keys = math.rounded((site, "scaled keys"), keys, abs(keys))
        scores = math.matmul((site, "scores"), queries, keys.swapaxes(-1, -2))
        scores = math.multiply(scores, np.array(block.scale or block.key_size**-0.5))
        if block.softcap:
            capping = Activation(Function.SCALED_TANH, (block.softcap, 1 / block.softcap))
            scores = math.activate((site, "softcap"), capping, scores)
        weights = self._softmax(site, scores, self._visible(*scores.shape[-2:])[:, None])
        mixed = math.matmul((site, "output"), weights, values)
        return flattened(mixed.transpose(0, 3, 1, 2, 4))

    def _softmax(self, site: Hashable, scores: Array, visible: Array) -> Array:
        """A query that sees no key has no weights."""
        sinks = -np.inf if self.block.sinks is None else self.block.sinks[:, None, None]
        top = np.where(visible, scores, -np.inf).max(axis=-1, keepdims=True, initial=-1e300)
        top = np.maximum(top, sinks)
        scores = np.where(visible, scores - top, 0)
        weights = np.exp(scores) * visible
        total = weights.sum(axis=-1, keepdims=True) + np.exp(sinks - top)
        weights = weights / np.maximum(total, 1)
        # exp makes its argument's rounding a relative error. It and the division add their own.
        return self.math.rounded((site, "softmax"), weights, weights * (2 - scores)) * visible
