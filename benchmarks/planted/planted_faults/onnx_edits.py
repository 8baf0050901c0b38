"""Ways to plant a fault in what runs ONNX: in the graph that it loads, or around a run."""

from collections.abc import Callable
from typing import Any

from . import around

_LOADERS = {
    "onnxruntime": ("InferenceSession", "__init__"),
    "openvino": ("Core", "read_model"),
    "onnx.reference": ("ReferenceEvaluator", "__init__"),
}


class Node:
    """A node of the graph that is being loaded."""

    def __init__(self, graph: Any, proto: Any) -> None:
        self.graph, self.proto = graph, proto

    def __getitem__(self, name: str) -> Any:
        from onnx import helper

        found = (helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name)
        return next(found, None)

    def __setitem__(self, name: str, value: Any) -> None:
        from onnx import helper

        kept = [attribute for attribute in self.proto.attribute if attribute.name != name]
        kept += [] if value is None else [helper.make_attribute(name, value)]
        del self.proto.attribute[:]
        self.proto.attribute.extend(kept)

    def takes(self, position: int) -> bool:
        return any(self.proto.input[position : position + 1])

    def gives(self, position: int) -> bool:
        return any(self.proto.output[position : position + 1])

    def drop_input(self, position: int) -> None:
        self.proto.input[position] = ""

    def change_constant(self, position: int, change: Callable[[Any], Any]) -> None:
        from onnx import numpy_helper

        for tensor in self.graph.initializer:
            if self.takes(position) and tensor.name == self.proto.input[position]:
                values = numpy_helper.to_array(tensor)
                changed = change(values.copy()).astype(values.dtype)
                tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))


def on_nodes(runtime: Any, *operators: str) -> Callable[[Callable[[Node], None]], None]:
    """`runtime` is ONNX Runtime, OpenVINO or `onnx.reference`."""
    owner, method = _LOADERS[runtime.__name__]

    def plant(edit: Callable[[Node], None]) -> None:
        @around(getattr(runtime, owner), method)
        def _(real: Any, loader: Any, given: Any, *rest: Any, **keywords: Any) -> Any:
            import onnx

            is_parsed = isinstance(given, onnx.ModelProto)
            serialised = given.SerializeToString() if is_parsed else given
            if not isinstance(serialised, bytes) or serialised.startswith(b"<"):
                return real(loader, given, *rest, **keywords)  # A loop's body, a path or IR.
            model = onnx.load_from_string(serialised)
            for node in model.graph.node:
                if node.op_type in operators:
                    edit(Node(model.graph, node))
            edited = model if is_parsed else model.SerializeToString()
            return real(loader, edited, *rest, **keywords)

    return plant


def on_runs(ort: Any, *operators: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function gets the run, the first such node, the feeds and a dict to keep."""

    def plant(planted: Callable[..., Any]) -> None:
        @on_nodes(ort, *operators)
        def _(node: Node) -> None:
            loading.append(node)

        loading: list[Node] = []

        @around(ort.InferenceSession, "__init__")
        def _(real: Any, session: Any, *arguments: Any) -> None:
            loading.clear()
            real(session, *arguments)
            session.planted = (loading[0], {}) if loading else None

        @around(ort.InferenceSession, "run")
        def _(real: Any, session: Any, names: list[str], feeds: dict[str, Any]) -> Any:
            def run(given: dict[str, Any]) -> dict[str, Any]:
                return dict(zip(names, real(session, names, given), strict=True))

            if session.planted is None:
                return real(session, names, feeds)
            node, kept = session.planted
            return list(planted(run, node, feeds, kept).values())

    return plant
