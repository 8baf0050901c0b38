"""ExecuTorch, on its portable kernels or with XNNPACK."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends import logged as logs
from seqfuzz.oracles.backends.logged import logged
from seqfuzz.oracles.backends.torch import converters
from seqfuzz.oracles.backends.torch.converters import exported
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.example import write_example
from seqfuzz.oracles.stages.limits import ORDINARY_MODELS
from seqfuzz.oracles.stages.runtime import Converter, Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks, lacks_together
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import numpy as np
    import torch
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
    from executorch.runtime import Runtime as ExecuTorch


def lowered(model: Any, example: Tensors, partitioners: list[Any], buffers: list[str]) -> Any:
    program = exported(model.requires_grad_(False), example, {name: {} for name in example})
    edge = exir.to_edge_transform_and_lower(program, partitioner=partitioners)
    # Without this pass, a buffer that is written to has no initial value.
    config = exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(buffers)])
    return edge.to_executorch(config).buffer


def xnnpack() -> list[Any]:
    return [XnnpackPartitioner()]


def failure(log: str, message: str) -> Exception:
    """Each line of the log opens with where it comes from, in brackets."""
    reasons = [line.partition("] ")[2] for line in log.splitlines() if "cpuinfo" not in line]
    return RuntimeError(next(filter(None, reasons), message))


class Loaded:
    def __init__(self, model: bytes, inputs: list[str], outputs: list[str]) -> None:
        self.model, self.inputs, self.outputs = model, inputs, outputs
        self.reset_all()

    def infer(self, feeds: Tensors) -> Tensors:
        inputs = [torch.tensor(np.array(feeds[name], order="C")) for name in self.inputs]
        results = logged(lambda: self.method.execute(inputs), failure)
        return {name: result.numpy().copy() for name, result in zip(self.outputs, results)}

    def reset_all(self) -> None:
        self.program = ExecuTorch.get().load_program(self.model)
        self.method = logged(lambda: self.program.load_method("forward"), failure)


def lower(builder: Builder) -> str:
    buffers = list(builder.all_initial) if builder.has(F.IN_BUFFERS) else []
    partitioners = "xnnpack()" if builder.has(F.XNNPACK) else "[]"
    lowering = call("lowered", "model", "example", partitioners, buffers)
    return f"{write_example(builder)}\nmodel = {lowering}"


def open_session(builder: Builder, _: Device) -> str:
    return f"session = {call('Loaded', 'model', 'list(example)', builder.outputs)}"


_NO_ACCESS = "its Python API cannot reach a buffer, but only load the method anew"
_STAGE = Stage(
    "executorch",
    modules=(
        *("torch._dynamo", "executorch.exir", "executorch.runtime"),
        "executorch.backends.xnnpack.partition.xnnpack_partitioner",
    ),
    sources=(converters.__file__, logs.__file__, __file__),
    limits=(
        *ORDINARY_MODELS,
        *lacks("torch.export does not take packed sequences", F.PADDING),
        *lacks("seqfuzz plans its memory for static shapes", F.DYNAMIC_AXES),
        *lacks("lowering so many unrolled steps takes minutes", F.LONG, F.STACKED),
        *lacks("its inputs have no names, and it converts their types", F.MISUSE),
        *lacks_together("a buffer's spare room is undefined", F.ATTENTION, F.QUERY),
        *lacks_together("a preallocated cache has no gaps", F.STATEFUL, F.LEFT_PADDING),
        *lacks_together("a buffer has one shape", F.CROSS_ATTENTION, F.SET),
        *(
            limit
            for step in (F.QUERY, F.SET, F.RESET, F.TRIM)
            for limit in lacks_together(_NO_ACCESS, F.IN_BUFFERS, step)
        ),
    ),
    switches=(F.XNNPACK,),
    cpu_only=True,
    slowness=10,
)
LOWERING = Converter(_STAGE, lower)
RUNTIME = Runtime(Stage("executorch", modules=(), cpu_only=True), open=open_session)
