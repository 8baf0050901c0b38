"""Writes a TFLite flatbuffer. This is pasted into programs, as a runtime's file is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.strategies.arrays import Array

if TYPE_CHECKING:
    import flatbuffers
    import numpy as np
    from ai_edge_litert import schema_py_generated as schema


def table(kind: str, fields: dict[str, Any]) -> Any:
    made = getattr(schema, kind + "T")()
    vars(made).update(fields)
    return made


class Graph:
    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.codes: list[Any] = []
        self.buffers = [table("Buffer", {})]

    def tensor(self, shape: Any, dtype: str, grid: tuple[float, int] | None) -> int:
        fields = {"shape": shape, "type": getattr(schema.TensorType, dtype.upper())}
        if grid:
            parameters = {"scale": [grid[0]], "zeroPoint": [grid[1]]}
            fields["quantization"] = table("QuantizationParameters", parameters)
        self.tensors.append(table("Tensor", {**fields, "name": f"tensor{len(self.tensors)}"}))
        return len(self.tensors) - 1

    def variable(self, shape: Any, dtype: str, grid: tuple[float, int] | None) -> int:
        index = self.tensor(shape, dtype, grid)
        self.tensors[index].isVariable = True
        return index

    def constant(self, values: Array, scale: float | None) -> int:
        index = self.tensor(values.shape, values.dtype.name, (scale, 0) if scale else None)
        self.tensors[index].buffer = len(self.buffers)
        self.buffers.append(table("Buffer", {"data": np.frombuffer(values.tobytes(), np.uint8)}))
        return index

    def operator(self, name: str, inputs: list[int], output: int, options: Any) -> Any:
        code = getattr(schema.BuiltinOperator, name)
        fields = {"opcodeIndex": len(self.codes), "inputs": inputs, "outputs": [output]}
        if options:
            kind = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
            fields.update(builtinOptions=options, builtinOptionsType=kind)
        codes = {"builtinCode": code, "deprecatedBuiltinCode": min(code, 127)}
        self.codes.append(table("OperatorCode", codes))
        self.operators.append(table("Operator", fields))
        return self.operators[-1]

    def pack(self, inputs: dict[str, int], outputs: dict[str, int]) -> bytes:
        graph = {"tensors": self.tensors, "operators": self.operators}
        signature: dict[str, Any] = {"signatureKey": "model"}
        for side, ends in (("inputs", inputs), ("outputs", outputs)):
            graph[side] = list(ends.values())
            signature[side] = [
                table("TensorMap", {"name": n, "tensorIndex": ends[n]}) for n in ends
            ]
        fields = {"version": 3, "operatorCodes": self.codes, "buffers": self.buffers}
        fields["subgraphs"] = [table("SubGraph", graph)]
        fields["signatureDefs"] = [table("SignatureDef", signature)]
        builder = flatbuffers.Builder()
        builder.Finish(table("Model", fields).Pack(builder), b"TFL3")
        return bytes(builder.Output())
