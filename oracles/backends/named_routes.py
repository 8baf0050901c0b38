"""Routes that a name alone makes: a runtime on a provider, device or runner, or other kernels."""

import re

import attrs

from seqfuzz.oracles.backends.onnx import onnxruntime
from seqfuzz.oracles.backends.onnx.builder import OnnxBuilder
from seqfuzz.oracles.backends.openvino import runtime as openvino
from seqfuzz.oracles.backends.polygraphy import runtime as polygraphy
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.kernels import Kernels
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device

MARK = "@"
FORMS = (
    "…onnxruntime@PROVIDER, …openvino@DEVICE or onnx/polygraphy@RUNNER; or @AVX2 or @SSE41 after "
    "openvino, onnx/openvino or torch; or @ONEDNN or @NO_ONEDNN after keras or tf-keras"
)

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


def with_default_kernels(route: Route) -> Route | None:
    """The route of which this one only chooses other kernels, if there is one."""
    base, _, place = route.name.partition(MARK)
    return ROUTES[base] if base in ROUTES and _kernels(ROUTES[base], place) else None


def _kernels(route: Route, name: str) -> Kernels | None:
    """None after a converter, which would get the blame for a bug in them."""
    offered = () if route.converters else route.runtime.kernels
    return next((kernels for kernels in offered if kernels.name == name.upper()), None)


def _with_kernels(runtime: Runtime, kernels: Kernels) -> Runtime:
    environment = (*runtime.stage.environment, *kernels.environment.items())
    stage = attrs.evolve(runtime.stage, environment=environment, versions=kernels.versions)
    return attrs.evolve(runtime, stage=stage, wraps=stage.name, presence=kernels.presence)


def _variant(base: str, place: str) -> Route | None:
    device = Device.CPU
    if base == "onnx/polygraphy":
        place = place.lower()
        route = Route(OnnxBuilder, (), polygraphy.on_named(place))
        runtime = route.runtime
        device = polygraphy.RUNNER_DEVICES.get(place, Device.OTHER)
    elif (route := ROUTES.get(base)) is None:  # type: ignore[assignment]
        return None
    elif kernels := _kernels(route, place):
        place, runtime = kernels.name, _with_kernels(route.runtime, kernels)
    elif route.runtime.stage.name == "onnxruntime":
        place = place.removesuffix(_PROVIDER) + _PROVIDER
        runtime = attrs.evolve(onnxruntime.on_named(route.runtime, place), wraps="onnxruntime")
        device = onnxruntime.device_of(place)
    elif route.runtime.stage.name == "openvino":
        place = place.upper()
        runtime = attrs.evolve(openvino.on_named(route.runtime, place), wraps="openvino")
        device = Device.__members__.get(place.partition(".")[0], Device.OTHER)
    else:
        return None
    # Its name says where it runs, so --device has no say.
    name = f"{runtime.stage.name}{MARK}{place}"
    stage = attrs.evolve(runtime.stage, name=name, cpu_only=device is not Device.GPU)
    on_cpu = ROUTES.get(base, ROUTES["onnx/onnxruntime"]).runtime if device is Device.GPU else None
    runtime = attrs.evolve(runtime, stage=stage, device=device, on_cpu=on_cpu)
    return Route(route.builder, route.converters, runtime, base + MARK + place)
