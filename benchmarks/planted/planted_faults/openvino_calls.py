"""Ways to plant a fault in OpenVINO: around an inference, knowing the model."""

from collections.abc import Callable
from typing import Any

from . import around


def on_inferences(ov: Any) -> Callable[[Callable[..., Any]], None]:
    """The decorated function gets the inference, the model's operations and the feeds."""

    def plant(planted: Callable[..., Any]) -> None:
        operations = compiled_operations(ov)

        @around(ov.InferRequest, "infer")
        def _(real: Any, request: Any, feeds: Any, **keywords: Any) -> Any:
            return planted(lambda given: real(request, given, **keywords), operations, feeds)

    return plant


def compiled_operations(ov: Any) -> list[Any]:
    """A list that always holds the operations of the model that was compiled last."""
    operations: list[Any] = []

    @around(ov.Core, "compile_model")
    def _(real: Any, core: Any, model: Any, *rest: Any) -> Any:
        operations[:] = model.get_ops()
        return real(core, model, *rest)

    return operations


def of_type(operations: list[Any], *names: str) -> list[Any]:
    return [operation for operation in operations if operation.get_type_name() in names]


def is_ragged_and_dynamic(operations: list[Any], feeds: Any) -> bool:
    x, lengths = feeds.get("x"), feeds.get("lengths")
    if x is None or lengths is None or x.ndim < 2:
        return False
    inputs = (p for p in of_type(operations, "Parameter") if p.get_friendly_name() == "x")
    return any(p.get_partial_shape().is_dynamic for p in inputs) and len(set(lengths)) > 1
