"""References that each get one thing wrong in attention, or in keeping its cache."""

from collections.abc import Hashable

import attrs
import numpy as np

from seqfuzz.oracles.diagnosis.faulty_references import FaultyReference, joined
from seqfuzz.oracles.reference.attention import Attending
from seqfuzz.oracles.reference.interpreter import Reference, Tensors
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.data.script import Infer


def attending(kind: type[Attending]) -> FaultyReference:
    class WithAttention(Reference):
        def _attending(self, index: int, block: Attention, tokens: Array) -> Attending:
            usual = super()._attending(index, block, tokens)
            both: type[Attending] = joined(kind, type(usual))
            return both(*attrs.astuple(usual, recurse=False))

    return WithAttention


class OnePositionForAll(Attending):
    def _rotary_positions(self, steps: int) -> Array:
        return super()._rotary_positions(steps)[:1].repeat(steps, axis=0)


class PositionsStartAgain(Attending):
    def _rotary_positions(self, steps: int) -> Array:
        positions = super()._rotary_positions(steps)
        return np.asarray(positions - positions[:1])


class PaddingHasPositions(Attending):
    def _rotary_positions(self, steps: int) -> Array:
        return np.asarray(np.indices(self.tokens.shape)[0, -steps:])


class RotationRepeated(Attending):
    def _rotated(self, name: str, heads: Array) -> Array:
        count, turned = self.block.rotated, heads.copy()
        for start in range(0, heads.shape[-1] - count + 1, count):
            part = slice(start, start + count)
            turned[..., part] = super()._rotated(f"{name}{start}", heads[..., part])
        return turned


class CausalFromFirstKey(Attending):
    def _visible(self, steps: int, length: int) -> Array:
        """A single step needs no causal mask, so runtimes give it none."""
        aligned = np.tri(steps, length, dtype=bool) | (steps == 1)
        return np.asarray(super()._visible(steps, length) & aligned)


class PaddingSeen(Attending):
    def _visible(self, steps: int, length: int) -> Array:
        unpadded = Attending(self.block, self.math, self.site, np.ones_like(self.tokens))
        return unpadded._visible(steps, length)


class LastOfPastUnseen(Attending):
    def _visible(self, steps: int, length: int) -> Array:
        return np.asarray(
            super()._visible(steps, length) & (np.arange(length) != length - steps - 1)
        )


class FirstKeyUnseen(Attending):
    def _visible(self, steps: int, length: int) -> Array:
        return np.asarray(
            super()._visible(steps, length) & (np.arange(length) >= min(1, length - steps))
        )


def _without_keys(weight: float | None) -> FaultyReference:
    """A query that sees no key gives each that weight, or with None the same share."""

    class WithoutKeys(Attending):
        def _softmax(self, site: Hashable, scores: Array, visible: Array) -> Array:
            given = 1 / scores.shape[-1] if weight is None else weight
            sees = visible.any(axis=-1, keepdims=True) | (self.block.sinks is not None)
            return np.where(sees, super()._softmax(site, scores, visible), given)

    return attending(WithoutKeys)


MASKED_ROW_IS_NAN, MASKED_ROW_IS_MEAN = _without_keys(np.nan), _without_keys(None)


class FirstOfChunkLost(Reference):
    """Its place in the cache stays zero."""

    def _attention(
        self, index: int, block: Attention, x: Array, state: Tensors, infer: Infer
    ) -> tuple[Array, Tensors]:
        past = state["k"]
        if not past.shape[1] or x.shape[1] == 1 or infer.attention_mask is not None:
            return super()._attention(index, block, x, state, infer)
        longer = {"k": np.concatenate([past, np.zeros_like(past[:, :1])], axis=1)}
        y, state = super()._attention(index, block, x[:, 1:], longer, infer)
        return np.concatenate([np.zeros_like(y[:, :1]), y], axis=1), state
