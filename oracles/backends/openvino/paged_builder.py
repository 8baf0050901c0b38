"""A model that OpenVINO's pass for PagedAttention takes: the stateful one, with its input names."""

import attrs

from seqfuzz.oracles.backends.openvino.attention import AttentionWriter
from seqfuzz.oracles.backends.openvino.builder import OpenVinoBuilder
from seqfuzz.oracles.stages.caches import Cache
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.data.case import State
from seqfuzz.strategies.features import F


class _PagedAttention(AttentionWriter):
    """The pass drops the mask, and the session leaves padding out."""

    def _positions(self) -> None:
        self.bind("rows", "position_ids")

    def _mask(self, keys: str) -> str:
        return self.graph.narrow(f"np.zeros((1, 1, 1, 1), {self.graph.type})")

    def _is_causal(self, mask: str) -> bool:
        return True

    def _without_padding(self, y: str) -> str:
        return y


class PagedBuilder(OpenVinoBuilder):
    stage = attrs.evolve(OpenVinoBuilder.stage, switches=(F.DYNAMIC_TIME, F.DYNAMIC_BATCH))
    assumes = (F.DYNAMIC_TIME, F.DYNAMIC_BATCH)

    def write(self) -> None:
        self.takes_beams = True
        super().write()

    def _serving_inputs(self, shape: list[int]) -> None:
        self.parameter("position_ids", shape[:2], "np.int64")

    def attention(self, block: Attention, state: State, flow: str) -> str:
        return _PagedAttention(self, block, state, flow).write()

    def cache(self, state: State) -> Cache:
        return Cache(state.name[1:])

    def trimming(self, count: int) -> str:
        return f"session.trim({count})"
