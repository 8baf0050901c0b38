"""Caffe2's workspace, and its operators as torch calls them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends.torch import runtime as torch
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import call
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    from caffe2.python import workspace


class Session:
    def __init__(self, operators: list[Any], weights: Tensors, outputs: list[str]) -> None:
        self.operators, self.weights, self.outputs = operators, weights, outputs
        workspace.ResetWorkspace()

    def infer(self, feeds: Tensors) -> Tensors:
        for name, values in {**self.weights, **feeds}.items():
            workspace.FeedBlob(name, values)
        workspace.RunOperatorsOnce(self.operators)
        return {name: workspace.FetchBlob(name) for name in self.outputs}


RUNTIME = Runtime(
    Stage(
        "caffe2",
        modules=(),
        sources=(__file__,),
        limits=lacks(
            "a workspace holds any blob, and keeps it until it is replaced",
            *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
        ),
    ),
    open=lambda builder, _: "session = " + call("Session", "model", "weights", builder.outputs),
)
THROUGH_TORCH = attrs.evolve(
    torch.RUNTIME,
    stage=Stage("caffe2-torch", modules=(), sources=torch.RUNTIME.stage.sources),
    open=lambda *_: 'session = Session(model, "cpu")',
)
