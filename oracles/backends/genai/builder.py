"""An ONNX decoder with the interface that onnxruntime-genai drives."""

import functools

import attrs

from seqfuzz.oracles.backends.onnx.attention import AttentionWriter
from seqfuzz.oracles.backends.onnx.builder import OnnxBuilder
from seqfuzz.oracles.backends.onnx.positions import Positions
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.caches import Cache
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.data.case import OUTPUT, State
from seqfuzz.strategies.features import F


class _FromMask(Positions):
    """The generator's `attention_mask` covers the past too, and tells every length."""

    @functools.cached_property
    def new_tokens(self) -> str:
        start = self.graph.op("Neg", self.graph.size(self.x, 0))
        return self.graph.op(
            "Slice", "attention_mask", start, *map(self.graph.integers, (2**31 - 1, 1))
        )

    @functools.cached_property
    def after(self) -> str:
        return self.graph.op("ReduceSum", "attention_mask", self.graph.integers(1), keepdims=0)

    @functools.cached_property
    def before(self) -> str:
        return self.graph.op("Sub", self.after, self.counts)

    @functools.cached_property
    def filled(self) -> str:
        return self.graph.size("attention_mask", 1, scalar=True)

    @property
    def is_by_row(self) -> bool:
        return True


class _Attention(AttentionWriter):
    def _positions(self, x: str) -> Positions:
        return _FromMask(self.graph, self.block, self.cache, x, self.past)


class GenaiBuilder(OnnxBuilder):
    """Its output is that of each inference's last step, as the generator's logits are."""

    stage = attrs.evolve(
        OnnxBuilder.stage,
        switches=(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.PLAIN_ROTARY, F.GIVEN_POSITIONS),
    )
    assumes = (F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.GROUP_QUERY)

    @property
    def width(self) -> int:
        *_, (_, last, shape) = self.case.model.walk()
        return last.output_shape(shape)[-1]

    @property
    def vocabulary(self) -> int:
        """The logits are padded to this. Two further tokens are for padding and for the end."""
        return max(self.width, self.case.model.vocabulary + 2)

    def _inputs_declared(self) -> str:
        self.input("attention_mask", ["batch", "total"], "int64")
        tokens = self.op("Transpose", self.input("input_ids", ["batch", "time"], "int64"))
        return self.op("Min", tokens, self.integers(self.case.model.vocabulary - 1, scalar=True))

    def attention(self, block: Attention, state: State, flow: str, result: str) -> None:
        _Attention(self, block, state, flow).write(result)

    def cache(self, state: State) -> Cache:
        return Cache("0")

    def state_values(self, name: str, values: Array) -> Tensors:
        return dict(
            zip(("key0", "value0"), super().state_values(name, values).values(), strict=True)
        )

    def output(self, name: str, rank: int, integers: str | None = None) -> str:
        return name if name == OUTPUT else super().output(name, rank, integers)

    def finish(self) -> None:
        logits = self.op("Transpose", OUTPUT, perm=[1, 0, 2])
        self.op(
            "Pad", logits, self.integers(0, 0, 0, 0, 0, self.vocabulary - self.width), into="logits"
        )
        self._outputs.append(self.value("logits", ["batch", "time", self.vocabulary]))
        super().finish()

    def present(self, name: str, values: Array) -> Tensors:
        return {name: values[-1]}

    def trimming(self, count: int) -> str:
        return f"session.rewind({count})"
