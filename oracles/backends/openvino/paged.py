"""OpenVINO's PagedAttention. The caller owns the cache's pages, as a serving engine does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends.openvino import runtime as openvino
from seqfuzz.oracles.backends.openvino.settings import SETTINGS, may_round_more, properties
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.stage import Device, lacks, lacks_together
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import TIMED

if TYPE_CHECKING:
    import numpy as np
    import openvino as ov
    from openvino import _offline_transformations, opset13

PAGE = 32  # Positions, on the CPU.


def paged(model: Any, tokens: str) -> Any:
    model = model.clone()
    for old, new in (("x", tokens), ("beams", "beam_idx")):
        model.input(old).get_node().friendly_name = new
        model.input(old).set_names({new})
    _offline_transformations.paged_attention_transformation(model)
    return model


def with_windows(model: Any, windows: list[int]) -> Any:
    """The pass finds a window only in some exporters' masks. It is the operation's input 10."""
    layers = [op for op in model.get_ordered_ops() if "PagedAttention" in op.get_type_name()]
    for layer, window in zip(layers, windows):
        layer.input(10).replace_source_output(opset13.constant(np.int32(window)).output(0))
    return model


class Paged:
    """Each row has a length and a list of pages. Beams share pages until they write to one."""

    def __init__(self, compiled: Any, tokens: str, count: int, width: int) -> None:
        self.width, self.dtype = width, compiled.output(0).element_type.to_dtype()
        self.request, self.tokens, self.count = compiled.create_infer_request(), tokens, count
        self.rows: list[Any] = []
        self.caches = []
        for port in (port for port in compiled.inputs if "_cache" in port.any_name):
            cache = ov.Tensor(port.element_type, [count, *port.partial_shape.get_min_shape()[1:]])
            self.request.set_tensor(port, cache)
            self.caches.append(cache.data.view(np.uint8).reshape(count, -1))
            self.caches[-1][:] = 0

    def make_room(self, row: int, steps: int) -> None:
        length, pages = self.rows[row]
        for place in range(length // 32, -(-(length + steps) // 32)):
            taken = [page for _, theirs in self.rows for page in theirs]
            free = min(set(range(self.count)) - set(taken))
            if place == len(pages):
                pages.append(free)
            elif taken.count(pages[place]) > 1:
                for cache in self.caches:
                    cache[free] = cache[pages[place]]
                pages[place] = free

    def infer(self, feeds: Tensors) -> Tensors:
        x = feeds["x"]
        is_token = feeds.get("attention_mask", np.ones(x.shape[:2])) != 0
        rows = self.rows or [(0, [])] * len(x)
        self.rows = [(rows[i][0], list(rows[i][1])) for i in feeds.get("beams", range(len(x)))]
        counts = is_token.sum(axis=1)
        active = np.flatnonzero(counts).tolist()
        for row in active:
            self.make_room(row, counts[row])
        pasts, pages = ([self.rows[row][part] for row in active] for part in (0, 1))
        self.rows = [(length + count, held) for (length, held), count in zip(self.rows, counts)]
        y = np.zeros((*x.shape[:2], self.width), self.dtype)
        if len(active):
            inputs = {
                "past_lens": pasts,
                "subsequence_begins": np.cumsum([0, *counts[active]]),
                "block_indices": np.concatenate(pages),
                "block_indices_begins": np.cumsum([0, *map(len, pages)]),
                "max_context_len": max(pasts + counts[active]),
            }
            given = {name: np.array(values, np.int32) for name, values in inputs.items()}
            positions = [past + np.arange(count) for past, count in zip(pasts, counts[active])]
            given.update({self.tokens: x[is_token], "position_ids": np.concatenate(positions)})
            packed = self.request.infer(given)[0]
            if packed.size != counts.sum() * self.width:
                return {"y": packed}  # It is judged as the wrong shape that it is.
            y[is_token] = packed.reshape(-1, self.width)
        return {"y": y}

    def trim(self, count: int) -> None:
        self.rows = [(n - count, pages[: -(-(n - count) // 32)]) for n, pages in self.rows]

    def reset_all(self) -> None:
        self.rows = []


def _token_input(builder: Builder) -> str:
    return repr("input_ids" if builder.case.model.vocabulary else "inputs_embeds")


def open_session(builder: Builder, device: Device) -> str:
    model = call("paged", "model", _token_input(builder))
    if any(windows := [block.window or 0 for block in builder.case.model.of_kind(Attention)]):
        model = call("with_windows", model, windows)
    config = properties(builder, device)
    if (
        config.get("INFERENCE_PRECISION_HINT") != "f32"
        and config.get("KV_CACHE_PRECISION") == "f32"
    ):
        config["KV_CACHE_PRECISION"] = "f16"  # Its kernels for 16 bits take no wider cache.
    compiling = f"compiled = {call('on_cpu', model, config)}"
    asking = ["seen = in_effect(compiled)"] * may_round_more(builder)
    return "\n".join([compiling, *asking, another_session(builder)])


def another_session(builder: Builder) -> str:
    """A row may need a new page while it still shares the old one."""
    rows = max((infer.x.shape[1] for infer in builder.case.infers), default=1)
    pages = rows * -(-builder.room // PAGE) + 1
    *_, (_, last, shape) = builder.case.model.walk()
    width = last.output_shape(shape)[-1]
    return f"session = {call('Paged', 'compiled', _token_input(builder), pages, width)}"


RUNTIME = attrs.evolve(
    openvino.RUNTIME,
    stage=attrs.evolve(
        openvino.RUNTIME.stage,
        name="openvino-paged",
        sources=(openvino.__file__, __file__),
        needs=(F.ATTENTION, F.STATEFUL),
        limits=(
            *lacks("OpenVINO computes float64 as float32", F.FLOAT64),
            *lacks("the pass finds no cache that is converted on its way", F.BFLOAT16),
            *lacks(
                "the tokens of all rows are packed into one axis",
                *(F.RESHAPING, F.MEMORY, *(kind for kind in TIMED if kind is not F.ATTENTION)),
            ),
            *lacks_together("padding is left out", F.ATTENTION_MASK, F.FEEDFORWARD),
            *lacks("PagedAttention is causal self-attention", F.NON_CAUSAL, F.SHARED_CACHE),
            *lacks(
                "pages have a layout of the plugin's own", F.INITIAL_STATE, F.QUERY, F.SET, F.RESET
            ),
        ),
        switches=(*SETTINGS, F.THREADS),
        cpu_only=True,
    ),
    open=open_session,
    another=another_session,
    reopen=None,
    kernels=(),
    wraps="openvino",
)
