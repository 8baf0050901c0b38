"""ONNX Runtime's dynamic quantisation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.runtime import Converter
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import tempfile

    import onnx
    from onnxruntime import quantization


def quantised(model: Any, reduce_range: bool) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        quantization.quantize_dynamic(
            model, file.name, ["LSTM", "MatMul"], reduce_range=reduce_range
        )
        model = onnx.load(file.name)
    if not any(node.op_type == "DynamicQuantizeLSTM" for node in model.graph.node):
        raise NotImplementedError("the quantiser left every LSTM in float")
    return model


def quantise(builder: Builder) -> str:
    return "model = " + call("quantised", "model", reduce_range=not builder.has(F.FULL_RANGE))


QUANTIZE_DYNAMIC = Converter(
    Stage(
        "quantize-dynamic",
        modules=("onnxruntime.quantization",),
        sources=(__file__,),
        limits=lacks("only constant weights are quantised", F.FED_WEIGHTS),
        switches=(F.FULL_RANGE,),
        offers=(F.DYNAMIC_INT8,),
        needs=(F.DYNAMIC_INT8, F.LSTM),
        cpu_only=True,
    ),
    write=quantise,
    part_of_runtime=True,
)
