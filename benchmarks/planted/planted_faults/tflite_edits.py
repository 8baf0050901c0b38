"""Ways to plant a fault in what runs TFLite: in the model that it loads."""

from collections.abc import Callable
from typing import Any

from . import around

PEEPHOLE_INPUTS, FORGET_BIAS, CELL_STATE = slice(9, 12), 13, 19  # Among the fused LSTM's inputs.
NO_ACTIVATION = 0


def edited(content: bytes, edit: Callable[[Any], None]) -> bytes:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(bytearray(content), 0)
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class Lstm:
    """A fused LSTM of the model that is being loaded."""

    def __init__(self, model: Any, operator: Any) -> None:
        self.model, self.options = model, operator.builtinOptions
        self.inputs = operator.inputs = list(operator.inputs)

    def tensor(self, position: int) -> Any:
        return self.model.subgraphs[0].tensors[self.inputs[position]]

    def clear(self, position: int) -> None:
        buffer = self.model.buffers[self.tensor(position).buffer]
        buffer.data = 0 * buffer.data

    @property
    def has_unusual_cell(self) -> bool:
        grid = self.tensor(CELL_STATE).quantization
        return bool(grid and grid.scale is not None and not 2**-15 <= grid.scale[0] <= 2**-9)


def on_lstms(litert: Any) -> Callable[[Callable[[Lstm], None]], None]:
    def plant(edit: Callable[[Lstm], None]) -> None:
        def each(model: Any) -> None:
            for operator in model.subgraphs[0].operators:
                if type(operator.builtinOptions).__name__.startswith("UnidirectionalSequenceLSTM"):
                    edit(Lstm(model, operator))

        @around(litert.Interpreter, "__init__")
        def _(real: Any, interpreter: Any, model_content: bytes, **keywords: Any) -> None:
            real(interpreter, model_content=edited(model_content, each), **keywords)

    return plant
