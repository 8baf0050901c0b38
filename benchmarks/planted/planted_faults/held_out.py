"""Faults that were written after the drawing and the steering were tuned."""

from typing import Any

import numpy as np

from . import around
from .in_keras import in_keras
from .in_onnxruntime import BIAS, in_onnxruntime
from .in_openvino import in_openvino, notes, restore, snapshot
from .in_torch import in_torch
from .onnx_edits import Node, on_nodes, on_runs


@in_onnxruntime
def half_gru_loses_its_recurrent_bias(ort: Any) -> None:
    def first_half(bias: Any) -> Any:
        if bias.dtype == np.float16:
            bias[:, bias.shape[1] // 2 :] = 0
        return bias

    @on_nodes(ort, "GRU")
    def _(node: Node) -> None:
        if node["linear_before_reset"]:
            node.change_constant(BIAS, first_half)


@in_onnxruntime
def gates_are_not_coupled_in_reverse(ort: Any) -> None:
    @on_nodes(ort, "LSTM")
    def _(node: Node) -> None:
        if node["direction"] == b"reverse":
            node["input_forget"] = None


@in_onnxruntime
def scale_is_lost_when_heads_are_packed(ort: Any) -> None:
    @on_nodes(ort, "Attention")
    def _(node: Node) -> None:
        if node["q_num_heads"]:
            node["scale"] = None


@in_onnxruntime
def second_tile_of_steps_starts_with_a_repeat(ort: Any) -> None:
    @on_runs(ort, "GRU")
    def _(run: Any, node: Node, feeds: Any, kept: Any) -> Any:
        results = run(feeds)
        if "y" in results and results["y"].ndim > 2 and len(results["y"]) > 32:
            results["y"][32] = results["y"][31]
        return results


@in_openvino
def reset_is_put_off_until_the_next_inference(ov: Any) -> None:
    @around(ov.InferRequest, "reset_state")
    def _(real: Any, request: Any) -> None:
        real(request)
        notes(request)["again"] = lambda: real(request)

    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        notes(request).pop("again", lambda: None)()
        return real(request, *arguments, **keywords)

    @around(ov.InferRequest, "start_async")
    def _(real: Any, request: Any, *arguments: Any) -> Any:
        notes(request).pop("again", lambda: None)()
        return real(request, *arguments)


@in_openvino
def shorter_input_loses_its_last_step(ov: Any) -> None:
    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, feeds: Any, **keywords: Any) -> Any:
        x, before = feeds["x"], notes(request).get("shape")
        notes(request)["shape"] = x.shape
        if before and x.ndim == 3 and 1 < x.shape[1] < before[1]:
            feeds = {**feeds, "x": np.concatenate([x[:, :-1], np.zeros_like(x[:, :1])], 1)}
        return real(request, feeds, **keywords)


@in_openvino
def half_state_is_truncated_to_bfloat16(ov: Any) -> None:
    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        results = real(request, *arguments, **keywords)
        halves = {n: v for n, v in snapshot(request).items() if v.dtype == np.float16}
        cut = {n: (v.view(np.uint16) & 0xFFF8).view(np.float16) for n, v in halves.items()}
        restore(ov, request, cut)
        return results


@in_torch
def final_cell_is_clipped_at_ten(torch: Any) -> None:
    @around(torch.nn.LSTM, "forward")
    def _(real: Any, module: Any, *arguments: Any) -> Any:
        y, (h, c) = real(module, *arguments)
        return y, (h, c.clamp(-10, 10))


@in_torch
def dilated_depthwise_taps_are_flipped(torch: Any) -> None:
    @around(torch.nn.Conv1d, "_conv_forward")
    def _(real: Any, module: Any, x: Any, taps: Any, bias: Any) -> Any:
        flipped = module.groups > 1 and module.dilation[0] > 1
        return real(module, x, taps.flip(2) if flipped else taps, bias)


@in_torch
def unbatched_gru_ignores_its_initial_state(torch: Any) -> None:
    @around(torch.nn.GRU, "forward")
    def _(real: Any, module: Any, x: Any, *state: Any) -> Any:
        results = real(module, x, *state)
        return real(module, x) if torch.is_tensor(x) and x.ndim == 2 else results


@in_torch
def padding_value_is_lost_with_batch_first(torch: Any) -> None:
    @around(torch.nn.utils.rnn, "pad_packed_sequence")
    def _(real: Any, packed: Any, batch_first: bool, *value: Any, **keywords: Any) -> Any:
        return real(packed, batch_first, *(() if batch_first else value), **keywords)


@in_keras
def unrolled_layer_ignores_its_initial_state(keras: Any) -> None:
    @around(keras.layers.RNN, "inner_loop")
    def _(real: Any, layer: Any, sequences: Any, initial_state: Any, mask: Any, **rest: Any) -> Any:
        if layer.unroll and not layer.stateful:
            initial_state = keras.tree.map_structure(keras.ops.zeros_like, initial_state)
        return real(layer, sequences, initial_state, mask, **rest)
