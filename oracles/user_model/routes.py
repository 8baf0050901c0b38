"""The routes of a user's model. Each runs in the workers of the drawn route that it is like."""

import re
from collections.abc import Callable, Iterator

import attrs

from seqfuzz.oracles.backends.keras import converters as from_keras
from seqfuzz.oracles.backends.named_routes import MARK, route_named, with_default_kernels
from seqfuzz.oracles.backends.onnx import onnxruntime, webgpu
from seqfuzz.oracles.backends.onnx.settings import Settings
from seqfuzz.oracles.backends.openvino import loader as openvino_ir
from seqfuzz.oracles.backends.openvino import runtime as openvino
from seqfuzz.oracles.backends.openvino.settings import in_float32
from seqfuzz.oracles.backends.routes import ON_TRANSFORMERS, ROUTES
from seqfuzz.oracles.backends.tflite import litert, tflite_micro
from seqfuzz.oracles.backends.tflite import loader as tflite
from seqfuzz.oracles.backends.torch import converters as from_torch
from seqfuzz.oracles.backends.torch import hugging_face, noise
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.data.settings import settings_for
from seqfuzz.strategies.user_model.interface import PAST, Format, Interface


@attrs.frozen
class UserRoute:
    """The code may use `path`, `load()`, `inputs`, `outputs`, `examples`, `dynamic` and `level`."""

    name: str
    like: Route
    code: Callable[[Device], tuple[str, str]]  # What runs once, and an expression for a session.
    sources: tuple[str, ...]
    by_default: bool = True
    cannot: Callable[[Interface], str] = lambda _: ""
    # What runs once in place of the code's own, given settings of the user's.
    configured: Callable[[Device, tuple[str, ...]], str] | None = None
    asks: str = ""  # Code that binds `seen` to the settings in effect.
    in_float32: str = ""  # Of a route that runs as deployed: the one that does not.

    @property
    def twin(self) -> "UserRoute":
        """The route that runs the same model on the CPU."""
        if self.like.twin is self.like:
            return self
        return next(r for rs in _BY_FORMAT.values() for r in rs if r.like == self.like.twin)

    @property
    def is_converted(self) -> bool:
        return bool(self.like.converters)


_CPU_PROVIDER, _CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
_ON_OPENVINO = (openvino.__file__, openvino_ir.__file__)

_FRESH = "copy.deepcopy(model)"  # Its buffers may be state.
_ASKING = "seen = settings_of(compiled)"

_Code = Callable[[Device], tuple[str, str]]


def _ort(source: str) -> _Code:
    def code(device: Device) -> tuple[str, str]:
        provider = _CUDA_PROVIDER if device is Device.GPU else _CPU_PROVIDER
        return f'loaded = on_provider({source}, "{provider}", threads=1)', "Session(loaded)"

    return code


def _configured_ort(device: Device, given: tuple[str, ...]) -> str:
    settings = Settings.given(settings_for("onnxruntime", given), threads="1")
    provider = _CUDA_PROVIDER if device is Device.GPU else _CPU_PROVIDER
    more = ", options=options" * bool(settings.lines) + f", **{settings.for_provider}"
    loading = f'loaded = on_provider(path, "{provider}", {settings.threads}{more})'
    return "\n".join([*settings.lines, loading])


def _webgpu(source: str) -> _Code:
    return _fixed(f"loaded = on_webgpu({source})", "Session(loaded)")


def _unquantised(device: Device) -> str:
    """Left alone, OpenVINO also quantises the activations beside compressed weights."""
    return str(in_float32(device) | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}).replace("'", '"')


def _openvino(model: str, named: str = "") -> _Code:
    def code(device: Device) -> tuple[str, str]:
        compiling = f'on_device({model}, "{named}"' if named else f"on_{device.lower()}({model}"
        config = _unquantised(device if named in ("", "CPU") else Device.OTHER)
        return f"compiled = {compiling}, {config})", "on_request(compiled, outputs)"

    return code


def _as_deployed(name: str, model: str) -> UserRoute:
    """OpenVINO with its own defaults, and over those the user's settings."""

    def compiling(device: Device, given: tuple[str, ...] = ()) -> str:
        return f"compiled = on_{device.lower()}({model}, {settings_for('openvino', given)})"

    return _route(
        f"{name}-default",
        lambda device: (compiling(device), "on_request(compiled, outputs)"),
        *_ON_OPENVINO,
        like=name,
        configured=compiling,
        in_float32=name,
    )


def _fixed(setup: str, session: str) -> _Code:
    return lambda _: (setup, session)


def _torch(module: str, session: str = f"Session({_FRESH}, {{}})") -> _Code:
    def code(device: Device) -> tuple[str, str]:
        precision, where = (
            ("use_full_precision()\n", "cuda") if device is Device.GPU else ("", "cpu")
        )
        return f"{precision}model = {module}", session.format(f'"{where}"')

    return code


def _keras(on_gpu: str) -> _Code:
    def code(device: Device) -> tuple[str, str]:
        setup = "use_full_precision()\n" * (device is Device.GPU and "cuda" in on_gpu)
        run = on_gpu if device is Device.GPU else "model"
        return f"{setup}def called(model):\n    return Called(model, {run})", "called(model_now())"

    return code


def _frozen(interface: Interface) -> str:
    return "converting freezes the state that the model holds" * interface.holds_state


def _static(interface: Interface) -> str:
    return "it needs static shapes, and the model has dynamic axes" * bool(interface.axes)


def _route(name: str, code: _Code, *sources: str, like: str = "", **more: object) -> UserRoute:
    base = ROUTES[like or name]
    more = {"cannot": _frozen, **more} if base.converters and name.startswith("keras") else more
    more = {"asks": _ASKING, **more} if base.runtime.stage.name == "openvino" else more
    return UserRoute(name, base, code, sources, **more)  # type: ignore[arg-type]


def _after(setup: str, code: _Code) -> _Code:
    return lambda device: (f"{setup}\n{code(device)[0]}", code(device)[1])


_ONNX = (
    _route("onnx/onnxruntime", _ort("path"), onnxruntime.__file__, configured=_configured_ort),
    _route("onnx/openvino", _openvino("read_ir(path)"), *_ON_OPENVINO),
    _as_deployed("onnx/openvino", "read_ir(path)"),
    _route(
        "onnx/onnxruntime-webgpu",
        _webgpu("path"),
        *webgpu.RUNTIME.stage.sources,
    ),
    # Nobody deploys on it, and it ignores attributes, so it would mostly report its own bugs.
    _route(
        "onnx/reference",
        _fixed("session = Session(path)", "session"),
        *ROUTES["onnx/reference"].sources,
        by_default=False,
    ),
)


def _at_fixed_shapes(device: Device) -> tuple[str, str]:
    compiling = f"lambda fixed: on_{device.lower()}(fixed, {_unquantised(device)})"
    return "model = load()", f"Fixed(model, {compiling}, outputs)"


def _unfixable(interface: Interface) -> str:
    if interface.holds_state or any(PAST in port.shape for port in interface.inputs):
        return "a state that is held, or that grows, cannot be compiled call by call"
    return "the model has no dynamic axis to fix" * (not interface.axes)


_IR = (
    _route("openvino", _openvino("load()"), *_ON_OPENVINO),
    _as_deployed("openvino", "load()"),
    _route(
        "openvino-static",
        _at_fixed_shapes,
        *_ON_OPENVINO,
        like="openvino",
        cannot=_unfixable,
        asks="",
    ),
)


def _lite(model: str, kernels: str = "AUTO") -> _Code:
    return _fixed(f"model = {model}", f'Lite(model, "{kernels}", inputs, outputs)')


def _lite_anywhere(device: Device) -> tuple[str, str]:
    if device is Device.CPU:
        return _lite("load()")(device)
    return "model = load()\ncompiled = on_gpu(model)", "LiteOnGpu(model, compiled, inputs, outputs)"


_TFLITE = (
    _route(
        "flatbuffer/litert",
        _lite_anywhere,
        *(*litert.RUNTIME.stage.sources, tflite.__file__),
        like="unrolled/litert",  # The drawn route of LiteRT that has a GPU.
    ),
    _route(
        "flatbuffer/litert-reference",
        _lite("load()", "BUILTIN_REF"),
        tflite.__file__,
        like="flatbuffer/litert",
    ),
    _route(
        "flatbuffer/tflite-micro",
        _fixed("model = load()", "Micro(model, inputs, outputs)"),
        *(*tflite_micro.RUNTIME.stage.sources, tflite.__file__),
        cannot=_static,
    ),
)

_TRACING = "model = load()\nrequire_one_trace(model, examples)"
_ON_TORCH = (*ROUTES["torch"].sources, from_torch.__file__, noise.__file__)


def _from_torch(name: str, setup: str, function: str) -> Iterator[UserRoute]:
    converting = f"{setup}\nmodel = {function}(model, examples[0], outputs, dynamic)"
    on_ort, on_openvino = _ort("model.SerializeToString()"), _openvino("read_onnx(model)")
    sources: tuple[str, ...] = (from_torch.__file__, onnxruntime.__file__)
    yield _route(f"torch/{name}/onnxruntime", _after(converting, on_ort), *sources)
    sources = (from_torch.__file__, *_ON_OPENVINO)
    yield _route(f"torch/{name}/openvino", _after(converting, on_openvino), *sources)


_TORCH = (
    _route("torch", _torch("load()"), *_ON_TORCH),
    _route("torch/jit-trace", _after(_TRACING, _torch("traced(model, examples[0])")), *_ON_TORCH),
    _route("torch/export", _torch("exported(load(), examples[0], dynamic).module()"), *_ON_TORCH),
    *_from_torch("onnx-torchscript", _TRACING, "to_onnx_by_torchscript"),
    *_from_torch("onnx-dynamo", "model = load()", "to_onnx_by_dynamo"),
    _route(
        "torch/ov-convert/openvino",
        _after(_TRACING, _openvino("to_openvino(model, examples[0], outputs, dynamic)")),
        *(from_torch.__file__, *_ON_OPENVINO),
    ),
)

_TRANSFORMERS = UserRoute(
    "transformers",
    ON_TRANSFORMERS,
    _torch("load()", "Served(model, {})"),
    (*ROUTES["torch"].sources, hugging_face.__file__, noise.__file__),
)

_KERAS = (
    _route("keras", _keras("on_gpu(model)"), ROUTES["keras"].runtime.stage.sources[0]),
    _route("keras-jax", _keras("on_gpu(model)"), ROUTES["keras-jax"].runtime.stage.sources[0]),
    _route(
        "keras-torch",
        _keras('called_on(model, "cuda")'),
        *ROUTES["keras-torch"].runtime.stage.sources[::2],
    ),
    _route(
        "keras/tflite/litert",
        _fixed("model = to_tflite(load())", 'Session(model, "AUTO", outputs, stateful=False)'),
        *(from_keras.__file__, litert.__file__),
        cannot=lambda interface: _frozen(interface) or _static(interface),
    ),
    _route(
        "keras/ov-convert/openvino",
        _openvino("to_openvino(load())"),
        *(from_keras.__file__, *_ON_OPENVINO),
    ),
    _route(
        "keras/tf2onnx/onnxruntime",
        _ort("to_onnx(load()).SerializeToString()"),
        *(from_keras.__file__, onnxruntime.__file__),
    ),
)

_BY_FORMAT = {
    Format.ONNX: _ONNX,
    Format.OPENVINO: _IR,
    Format.TFLITE: _TFLITE,
    Format.KERAS: _KERAS,
    Format.KERAS_FACTORY: _KERAS,
    Format.PT2: _TORCH,
    Format.TORCH_FACTORY: _TORCH,
    Format.TORCHSCRIPT: tuple(r for r in _TORCH if not re.search("trace|export|dynamo", r.name)),
    Format.HUGGING_FACE: (_TRANSFORMERS,),
}


def routes_for(kind: Format) -> dict[str, UserRoute]:
    """The first is the format's own runtime. Plugins, and variants that were named, come last."""
    own = _BY_FORMAT[kind]
    builder = own[0].like.builder if kind is not Format.HUGGING_FACE else None
    added = (_added(r, kind) for r in ROUTES.values() if r.label and r.builder is builder)
    return {route.name: route for route in (*own, *filter(None, added))}


def user_route(kind: Format, name: str) -> UserRoute | None:
    route_named(name)
    return routes_for(kind).get(name)


def _added(route: Route, kind: Format) -> UserRoute | None:
    opening = route.runtime.open_user_model
    if route.converters:
        return None
    if usual := with_default_kernels(route):
        own = (own for own in _BY_FORMAT[kind] if own.like is usual)
        return next((attrs.evolve(r, name=route.name, like=route) for r in own), None)
    if route.runtime.wraps == "openvino":
        code = _openvino("read_ir(path)", named=route.name.partition(MARK)[2])
        return UserRoute(route.name, route, code, _ON_OPENVINO, asks=_ASKING)
    loading = "" if kind is Format.ONNX else "model = load()\n"
    return UserRoute(
        route.name,
        route,
        lambda device: (loading + opening.format(device=device), "session"),
        route.runtime.stage.sources,
        cannot=lambda interface: "it has no way to start afresh" * interface.holds_state,
        asks=route.runtime.asks,
    )


def noisy_route(kind: Format) -> UserRoute:
    """The model with noise where a runtime would round. An ONNX file has had it put in.

    A torch model needs no twin, since any of its sessions can be made noisy.
    """
    primary = _BY_FORMAT[kind][0]
    code = {
        _ONNX: primary.code,
        _IR: _openvino("shaken(load(), level)"),
        _TFLITE: _fixed("model = load()", 'Lite(shaken(model, level), "AUTO", inputs, outputs)'),
        _KERAS: _fixed(
            "weights = weights_of(load())\ndef called(model):\n    return Called(model, model)",
            "called(shaken(model_now(), weights, level))",
        ),
    }[_BY_FORMAT[kind]]
    return attrs.evolve(primary, code=code, asks="")


def plain_route(kind: Format, dtype: str) -> UserRoute | None:
    """One implementation that can run in either float type. An ONNX file has that type already."""
    if kind is Format.ONNX:
        return _ONNX[-1]
    if _BY_FORMAT[kind] is _TORCH:
        code = _fixed("model = load()", f"InType(model, torch.{dtype})")
        return attrs.evolve(_TORCH[0], code=code)
    return None
