"""Faults in ONNX Runtime."""

import os
from typing import Any

import numpy as np

from . import fault
from .onnx_edits import Node, on_nodes, on_runs

in_onnxruntime = fault("onnx/onnxruntime")
CELLS = ("RNN", "GRU", "LSTM")
BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES = 3, 4, 5, 6, 7


@in_onnxruntime
def backward_pass_takes_forward_peepholes(ort: Any) -> None:
    @on_nodes(ort, "LSTM")
    def _(node: Node) -> None:
        node.change_constant(PEEPHOLES, lambda both: both[[0] * len(both)])


@in_onnxruntime
def clip_is_lost_with_linear_before_reset(ort: Any) -> None:
    @on_nodes(ort, "GRU")
    def _(node: Node) -> None:
        if node["linear_before_reset"]:
            node["clip"] = None


@in_onnxruntime
def reverse_pass_ignores_lengths_without_bias(ort: Any) -> None:
    @on_nodes(ort, *CELLS)
    def _(node: Node) -> None:
        if node["direction"] == b"reverse" and node.takes(LENGTHS) and not node.takes(BIAS):
            node.drop_input(LENGTHS)


@in_onnxruntime
def vector_tail_gets_no_bias(ort: Any) -> None:
    @on_nodes(ort, "LSTM")
    def _(node: Node) -> None:
        hidden = node["hidden_size"] or 0
        if hidden > 16 and hidden % 16:
            node.change_constant(BIAS, lambda b: b * (np.arange(b.shape[1]) % hidden != hidden - 1))


@in_onnxruntime
def initial_cell_is_ignored_without_initial_h(ort: Any) -> None:
    @on_nodes(ort, "LSTM")
    def _(node: Node) -> None:
        if node.takes(INITIAL_C) and not node.takes(INITIAL_H):
            node.drop_input(INITIAL_C)


@in_onnxruntime
def alphas_are_consumed_backwards(ort: Any) -> None:
    @on_nodes(ort, *CELLS)
    def _(node: Node) -> None:
        if alphas := node["activation_alpha"]:
            node["activation_alpha"] = alphas[::-1]


@in_onnxruntime
def window_is_one_too_wide_for_grouped_heads(ort: Any) -> None:
    @on_nodes(ort, "GroupQueryAttention")
    def _(node: Node) -> None:
        if node["local_window_size"] and node["num_heads"] > node["kv_num_heads"]:
            node["local_window_size"] += 1


@in_onnxruntime
def softcap_is_lost_under_a_mask(ort: Any) -> None:
    @on_nodes(ort, "Attention")
    def _(node: Node) -> None:
        if node.takes(3):
            node["softcap"] = None


@in_onnxruntime
def dilated_fused_convolution_skips_silu(ort: Any) -> None:
    @on_nodes(ort, "CausalConvWithState")
    def _(node: Node) -> None:
        if node["dilation"]:
            node["activation"] = None


@in_onnxruntime
def backward_scan_writes_forwards(ort: Any) -> None:
    @on_nodes(ort, "Scan")
    def _(node: Node) -> None:
        node["scan_output_directions"] = None


@in_onnxruntime
def empty_row_crashes_a_bidirectional_layer(ort: Any) -> None:
    @on_runs(ort, *CELLS)
    def _(run: Any, node: Node, feeds: Any, kept: Any) -> Any:
        if node["direction"] == b"bidirectional" and 0 in feeds.get("lengths", ()):
            os.abort()
        return run(feeds)


@in_onnxruntime
def lengths_are_cached_from_the_first_run(ort: Any) -> None:
    @on_runs(ort, *CELLS)
    def _(run: Any, node: Node, feeds: Any, kept: Any) -> Any:
        if "lengths" not in feeds:
            return run(feeds)
        return run({**feeds, "lengths": kept.setdefault(feeds["x"].shape, feeds["lengths"])})


@in_onnxruntime
def padding_is_masked_by_multiplying(ort: Any) -> None:
    @on_runs(ort, *CELLS)
    def _(run: Any, node: Node, feeds: Any, kept: Any) -> Any:
        results = run(feeds)
        if "lengths" in feeds and "y" in results and results["y"].ndim == 4:
            results["y"] += 0 * feeds["x"].reshape(*feeds["x"].shape[:2], -1)[:, None, :, :1]
        return results


@in_onnxruntime
def output_buffers_are_reused(ort: Any) -> None:
    @on_runs(ort, "Conv")
    def _(run: Any, node: Node, feeds: Any, kept: Any) -> Any:
        results = run(feeds)
        buffer = kept.setdefault(results["y"].shape, results["y"])
        buffer[...] = results["y"]
        return {**results, "y": buffer}
