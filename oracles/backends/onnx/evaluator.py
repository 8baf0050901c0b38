"""ONNX's reference evaluator. It is a subject like any other, and never a judge."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Stage, lacks, lacks_together
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    from onnx.reference import ReferenceEvaluator


class Session:
    def __init__(self, model: Any) -> None:
        self.evaluator = ReferenceEvaluator(model)

    def infer(self, feeds: Tensors) -> Tensors:
        return dict(zip(self.evaluator.output_names, self.evaluator.run(None, feeds)))


RUNTIME = Runtime(
    Stage(
        "reference",
        modules=("onnx.reference", "onnx.reference.ops"),  # The second loads on first use.
        sources=(__file__,),
        limits=(
            *lacks(
                "the evaluator does not check its feeds against the graph's inputs",
                *(F.EXTRA_INPUT, F.WRONG_DTYPE, F.WRONG_SHAPE, F.WRONG_STATE_SHAPE),
            ),
            *lacks_together("the evaluator says that it has no reverse Scan", F.SCAN, F.BACKWARD),
            *lacks_together("ONNX defines them in float32", F.STANDARD_OPERATOR, F.FLOAT64),
        ),
        switches=(F.STANDARD_OPERATOR,),
        cpu_only=True,
        is_reference=True,
    ),
    open=lambda *_: "session = Session(model)",
)
