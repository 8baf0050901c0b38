"""Routes that a name alone makes: a runtime on one of its providers, devices or runners."""

import re

import attrs

from seqfuzz.oracles.builders.onnx import OnnxBuilder
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.runtimes import onnxruntime, openvino, polygraphy

MARK = "@"
FORMS = "…onnxruntime@PROVIDER, …openvino@DEVICE or onnx/polygraphy@RUNNER"

# The name goes into programs, and may come from a stranger's entry.
_PLACE = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
_PROVIDER = "ExecutionProvider"


def route_named(name: str) -> Route | None:
    """A variant joins the table when it is first named."""
    if name in ROUTES:
        return ROUTES[name]
    base, _, place = name.partition(MARK)
    route = _variant(base.lower(), place) if _PLACE.fullmatch(place) else None
    return route and ROUTES.setdefault(route.name, route)


def _variant(base: str, place: str) -> Route | None:
    if base == "onnx/polygraphy":
        place = place.lower()
        route = Route(OnnxBuilder, (), polygraphy.on_named(place))
        runtime = route.runtime
    elif (route := ROUTES.get(base)) is None:  # type: ignore[assignment]
        return None
    elif route.runtime.stage.name == "onnxruntime":
        place = place.removesuffix(_PROVIDER) + _PROVIDER
        runtime = attrs.evolve(onnxruntime.on_named(route.runtime, place), wraps="onnxruntime")
    elif route.runtime.stage.name == "openvino":
        place = place.upper()
        runtime = attrs.evolve(openvino.on_named(route.runtime, place), wraps="openvino")
    else:
        return None
    # Its name says where it runs, so --device has no say.
    stage = attrs.evolve(runtime.stage, name=f"{runtime.stage.name}{MARK}{place}", cpu_only=True)
    return Route(
        route.builder, route.converters, attrs.evolve(runtime, stage=stage), base + MARK + place
    )
