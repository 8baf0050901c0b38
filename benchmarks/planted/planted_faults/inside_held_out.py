"""More faults inside the triggers of corpus entries. Nothing was tuned on these."""

import os
from typing import Any

import numpy as np

from . import around, fault
from .in_onnxruntime import BIAS, CELLS, PEEPHOLES
from .onnx_edits import Node, on_nodes, on_runs
from .openvino_calls import is_ragged_and_dynamic, of_type, on_inferences
from .tflite_edits import NO_ACTIVATION, PEEPHOLE_INPUTS, Lstm, on_lstms


@fault("onnx/onnxruntime", inside="709e13bf")
def softplus_layer_skips_its_clip(ort: Any) -> None:
    @on_nodes(ort, *CELLS)
    def _(node: Node) -> None:
        if b"Softplus" in (node["activations"] or ()):
            node["clip"] = None


@fault("onnx/onnxruntime", inside="0abb6729")
def lstm_without_steps_returns_one(ort: Any) -> None:
    @on_runs(ort, "LSTM")
    def _(run: Any, node: Node, feeds: Any, kept: Any) -> Any:
        results = run(feeds)
        y = results.get("y")
        if y is not None and y.ndim == 4 and len(y) == len(feeds["x"]) == 0:
            results["y"] = np.zeros((1, *y.shape[1:]), y.dtype)
        return results


@fault("onnx/openvino", inside="1aca5f86")
def directions_with_their_own_activations_share_a_bias(ov: Any) -> None:
    @on_nodes(ov, *CELLS)
    def _(node: Node) -> None:
        names = node["activations"] or []
        half = len(names) // 2
        if node["direction"] == b"bidirectional" and names[:half] != names[half:]:
            node.change_constant(BIAS, lambda both: both[[0, 0]])


@fault("onnx/openvino", inside="320f5f6e")
def reverse_lstm_with_peepholes_runs_forwards(ov: Any) -> None:
    @on_nodes(ov, "LSTM")
    def _(node: Node) -> None:
        if node.takes(PEEPHOLES) and node["direction"] == b"reverse":
            node["direction"] = None


@fault("onnx/openvino", inside="a5d64e7d")
def coupled_bidirectional_lstm_reads_an_empty_attribute(ov: Any) -> None:
    """In the words of 856b2fb5, whose trigger it does not need."""

    @on_nodes(ov, "LSTM")
    def _(node: Node) -> None:
        if node["input_forget"] and node["direction"] == b"bidirectional":
            raise RuntimeError("Any was not initialized.")


@fault("openvino", inside="383f9a27")
def rows_stay_sorted_by_length_on_dynamic_axes(ov: Any) -> None:
    @on_inferences(ov)
    def _(infer: Any, operations: list[Any], feeds: Any) -> Any:
        if is_ragged_and_dynamic(operations, feeds) and len(feeds["x"]) == len(feeds["lengths"]):
            order = np.argsort(-feeds["lengths"], kind="stable")
            feeds = {**feeds, "x": feeds["x"][order], "lengths": feeds["lengths"][order]}
        return infer(feeds)


@fault("openvino", inside="ebba6dc5")
def integer_input_that_is_assigned_crashes(ov: Any) -> None:
    @on_inferences(ov)
    def _(infer: Any, operations: list[Any], feeds: Any) -> Any:
        for assign in of_type(operations, "Assign"):
            source = assign.input_value(0)
            is_input = source.get_node().get_type_name() == "Parameter"
            if is_input and source.get_element_type().is_integral():
                os.abort()
        return infer(feeds)


@fault("onnx/reference", inside="809001f3")
def gru_with_activations_resets_before_the_product(reference: Any) -> None:
    @on_nodes(reference, "GRU")
    def _(node: Node) -> None:
        names = node["activations"] or []
        if names != [b"Sigmoid", b"Tanh"] * (len(names) // 2):
            node["linear_before_reset"] = None


@fault("onnx/reference", inside="f3b0e8e7")
def coupled_lstm_expects_three_gates_of_bias(reference: Any) -> None:
    @on_nodes(reference, "LSTM")
    def _(node: Node) -> None:
        if node["input_forget"] and node.takes(BIAS):
            raise ValueError("array split does not result in an equal division")


@fault("flatbuffer/litert", inside="d6b506d6")
def lstm_without_an_activation_drops_its_peepholes(litert: Any) -> None:
    @on_lstms(litert)
    def _(lstm: Lstm) -> None:
        if lstm.options.fusedActivationFunction == NO_ACTIVATION:
            lstm.inputs[PEEPHOLE_INPUTS] = [-1] * 3


@fault("torch", inside="4a8860ab")
def gru_crashes_on_an_input_of_the_wrong_width(torch: Any) -> None:
    @around(torch.nn.GRU, "check_input")
    def _(real: Any, module: Any, x: Any, *rest: Any) -> Any:
        if x.size(-1) != module.input_size:
            os.abort()
        return real(module, x, *rest)
