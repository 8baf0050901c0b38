"""Faults that need the whole trigger of a corpus entry, and are another bug than that entry's."""

import os
from typing import Any

from . import around, fault
from .in_onnxruntime import BIAS, CELLS, INITIAL_C, PEEPHOLES
from .onnx_edits import Node, on_nodes
from .openvino_calls import compiled_operations, is_ragged_and_dynamic, of_type, on_inferences
from .tflite_edits import FORGET_BIAS, NO_ACTIVATION, Lstm, edited, on_lstms


@fault("onnx/onnxruntime", inside="709e13bf")
def gru_computes_relu_for_softplus(ort: Any) -> None:
    @on_nodes(ort, "GRU")
    def _(node: Node) -> None:
        if names := node["activations"]:
            node["activations"] = [b"Relu" if name == b"Softplus" else name for name in names]


@fault("onnx/onnxruntime", inside="cebdb7c5")
def bidirectional_lstm_without_hidden_size_crashes(ort: Any) -> None:
    @on_nodes(ort, "LSTM")
    def _(node: Node) -> None:
        if node["hidden_size"] is None and node["direction"] == b"bidirectional":
            os.abort()


@fault("onnx/openvino", inside="320f5f6e")
def lstm_with_peepholes_loses_its_bias(ov: Any) -> None:
    @on_nodes(ov, "LSTM")
    def _(node: Node) -> None:
        if node.takes(PEEPHOLES):
            node.drop_input(BIAS)


@fault("onnx/openvino", inside="a5d64e7d")
def coupled_lstm_ignores_its_initial_cell(ov: Any) -> None:
    @on_nodes(ov, "LSTM")
    def _(node: Node) -> None:
        if node["input_forget"] and node.takes(INITIAL_C):
            node.drop_input(INITIAL_C)


@fault("onnx/openvino", inside="0d56c7fc")
def window_turns_the_causal_mask_off(ov: Any) -> None:
    @on_nodes(ov, "Attention")
    def _(node: Node) -> None:
        if node["left_window_size"] is not None:
            node["is_causal"] = None


@fault("openvino", inside="383f9a27")
def ragged_dynamic_gru_has_an_invalid_graph_status(ov: Any) -> None:
    """In the words of 3311294c, whose trigger it does not need."""

    @on_inferences(ov)
    def _(infer: Any, operations: list[Any], feeds: Any) -> Any:
        if is_ragged_and_dynamic(operations, feeds) and of_type(operations, "GRUSequence"):
            raise RuntimeError("Invalid graph status")
        return infer(feeds)


@fault("openvino", inside="602c5231")
def reset_to_an_initialiser_finds_no_reorder(ov: Any) -> None:
    """In that entry's own words. But it needs a reset, and no variable that grows."""
    operations = compiled_operations(ov)

    @around(ov.InferRequest, "reset_state")
    def _(real: Any, request: Any) -> None:
        for read in of_type(operations, "ReadValue"):
            if read.get_input_size() and read.get_output_partial_shape(0).is_static:
                raise RuntimeError(
                    "No reorder available for the following tensor descriptors: ab and ab"
                )
        real(request)


@fault("onnx/reference", inside="abac36c9")
def clip_is_applied_to_the_recurrent_weights(reference: Any) -> None:
    @on_nodes(reference, *CELLS)
    def _(node: Node) -> None:
        if limit := node["clip"]:
            node.change_constant(2, lambda weights: weights.clip(-limit, limit))


@fault("onnx/reference", inside="d147baee")
def output_ends_with_the_longest_row(reference: Any) -> None:
    @around(reference.ReferenceEvaluator, "run")
    def _(real: Any, evaluator: Any, names: Any, feeds: Any, **keywords: Any) -> Any:
        results = real(evaluator, names, feeds, **keywords)
        lengths, x = feeds.get("lengths"), feeds.get("x")
        if lengths is None or x is None or "y" not in evaluator.output_names:
            return results
        y = results[at := evaluator.output_names.index("y")]
        if y.ndim == 4 and lengths.size and y.shape[::2] == x.shape[:2] and len(y) != len(lengths):
            results[at] = y[: lengths.max()]
        return results


@fault("flatbuffer/litert", inside="d6b506d6")
def lstm_without_an_activation_loses_its_forget_bias(litert: Any) -> None:
    @on_lstms(litert)
    def _(lstm: Lstm) -> None:
        if lstm.options.fusedActivationFunction == NO_ACTIVATION:
            lstm.clear(FORGET_BIAS)


@fault("flatbuffer/litert", inside="d49f7579")
def unusual_cell_scale_crashes_a_batch_first_lstm(litert: Any) -> None:
    @on_lstms(litert)
    def _(lstm: Lstm) -> None:
        if lstm.has_unusual_cell and not lstm.options.timeMajor:
            os.abort()


@fault("torch", inside="4be4252d")
def autocast_lstm_swaps_its_final_states(torch: Any) -> None:
    @around(torch.nn.LSTM, "forward")
    def _(real: Any, module: Any, *arguments: Any) -> Any:
        y, (h, c) = real(module, *arguments)
        swaps = torch.is_autocast_enabled("cpu") and h.shape == c.shape
        return y, (c, h) if swaps else (h, c)


@fault("keras-openvino", inside="2fe7c1b9")
def stateful_layer_loses_its_bias(keras: Any) -> None:
    @around(keras.layers.RNN, "inner_loop")
    def _(real: Any, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if layer.stateful and getattr(layer.cell, "bias", None) is not None:
            layer.cell.bias.assign(keras.ops.zeros_like(layer.cell.bias))
        return real(layer, *arguments, **keywords)


@fault("keras/tflite/tflite-micro", inside="1b5669bf")
def tanh_is_registered_with_the_logistic_kernel(micro: Any) -> None:
    def edit(model: Any) -> None:
        from ai_edge_litert.schema_py_generated import BuiltinOperator

        for code in model.operatorCodes:
            if code.builtinCode == BuiltinOperator.TANH:
                code.builtinCode = code.deprecatedBuiltinCode = BuiltinOperator.LOGISTIC

    @around(micro.runtime.Interpreter, "from_bytes")
    def _(real: Any, content: bytes, **keywords: Any) -> Any:
        return real(edited(content, edit), **keywords)
