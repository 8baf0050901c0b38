"""Faults in deployed caches, in their settings and in serving loops."""

from typing import Any

import numpy as np

from . import around, fault
from .onnx_edits import Node, on_nodes

SINKS, QUERY_LENGTHS, WRITE_INDICES = 11, 16, 2


@fault("onnx/onnxruntime")
def partial_rotation_is_never_interleaved(ort: Any) -> None:
    @on_nodes(ort, "RotaryEmbedding")
    def _(node: Node) -> None:
        if node["rotary_embedding_dim"]:
            node["interleaved"] = None


@fault("onnx/onnxruntime")
def sinks_are_lost_under_a_window(ort: Any) -> None:
    @on_nodes(ort, "GroupQueryAttention")
    def _(node: Node) -> None:
        if node.takes(SINKS) and (node["local_window_size"] or 0) > 0:
            node.drop_input(SINKS)


@fault("onnx/onnxruntime")
def ring_buffer_is_always_written_at_its_start(ort: Any) -> None:
    @on_nodes(ort, "TensorScatter")
    def _(node: Node) -> None:
        if node["mode"] == b"circular":
            node.drop_input(WRITE_INDICES)


@fault("onnx/onnxruntime")
def int8_cache_has_a_window_one_too_wide(ort: Any) -> None:
    @on_nodes(ort, "GroupQueryAttention")
    def _(node: Node) -> None:
        if node["kv_cache_bit_width"] and (node["local_window_size"] or 0) > 0:
            node["local_window_size"] += 1


@fault("onnx/onnxruntime")
def gated_delta_rule_loses_its_gate(ort: Any) -> None:
    @on_nodes(ort, "LinearAttention")
    def _(node: Node) -> None:
        if node["update_rule"] == b"gated_delta":
            node["update_rule"] = "delta"
            node.drop_input(4)


@fault("openvino")
def default_cache_drops_its_oldest_position(ov: Any) -> None:
    """Only under the default precisions, both of the cache and of inference."""
    settings: dict[str, Any] = {}

    @around(ov.Core, "compile_model")
    def _(real: Any, core: Any, model: Any, device: str, config: dict[str, Any]) -> Any:
        settings.clear()
        settings.update(config)
        return real(core, model, device, config)

    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, feeds: Any, **keywords: Any) -> Any:
        results = real(request, feeds, **keywords)
        if "beams" in feeds and not any("PRECISION" in name for name in settings):
            for state in request.query_state():
                if (held := state.state.data).ndim == 4 and held.shape[2] > 1:
                    state.state = ov.Tensor(held[:, :, 1:].copy())
        return results


@fault("openvino-paged")
def second_page_is_read_from_the_first(ov: Any) -> None:
    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, feeds: Any) -> Any:
        pages, starts = feeds["block_indices"].copy(), feeds["block_indices_begins"]
        second = starts[:-1][np.diff(starts) > 1] + 1
        pages[second] = pages[second - 1]
        return real(request, {**feeds, "block_indices": pages})


@fault("openvino-paged")
def later_rows_take_the_past_length_of_the_first(ov: Any) -> None:
    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, feeds: Any) -> Any:
        pasts = feeds["past_lens"]
        return real(request, {**feeds, "past_lens": np.minimum(pasts, pasts[0])})


@fault("torch")
def masked_row_takes_the_mean(torch: Any) -> None:
    @around(torch.nn.functional, "scaled_dot_product_attention")
    def _(real: Any, q: Any, k: Any, v: Any, mask: Any = None, **keywords: Any) -> Any:
        if mask is not None and mask.dtype == torch.bool:
            mask = mask | ~mask.any(-1, keepdim=True)
        return real(q, k, v, mask, **keywords)


@fault("torch")
def copy_into_a_buffer_is_lost_past_slot_31(torch: Any) -> None:
    @around(torch.Tensor, "index_copy_")
    def _(real: Any, target: Any, axis: int, slots: Any, new: Any) -> Any:
        return target if slots.max() > 31 else real(target, axis, slots, new)
