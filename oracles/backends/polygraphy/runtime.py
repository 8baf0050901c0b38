"""Polygraphy's runners for ONNX Runtime and for a frozen TensorFlow graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends.keras import on_tensorflow as keras
from seqfuzz.oracles.backends.keras import session as keras_session
from seqfuzz.oracles.backends.onnx import model_file as onnx_file
from seqfuzz.oracles.backends.onnx import onnxruntime
from seqfuzz.oracles.backends.onnx.model_file import saved
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.limits import ORDINARY_MODELS
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import contextlib
    import json

    import onnx
    import tensorflow as tf
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.backend.tf import TfRunner
    from polygraphy.tools.args import RunnerSelectArgs
    from polygraphy.tools.args.base import BaseRunnerArgs
    from polygraphy.tools.run import Run
    from polygraphy.tools.script import Script
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def require(holds: bool, promise: str) -> None:
    if not holds:
        raise RuntimeError(f"the runner broke a promise: {promise}")


class Session:
    def __init__(self, runner: Any, suffix: str, outputs: dict[str, str]) -> None:
        self.runner, self.suffix, self.outputs = runner, suffix, outputs
        require(runner.name == "model" and not runner.is_active, "it starts named and inactive")
        self.context = contextlib.ExitStack()
        require(self.context.enter_context(runner).is_active, "it is active in its context")

    def infer(self, feeds: Tensors) -> Tensors:
        results = self.runner.infer({name + self.suffix: feeds[name] for name in feeds})
        require((self.runner.last_inference_time() or 0) > 0, "it records the inference time")
        return {name: results[tensor] for name, tensor in self.outputs.items()}

    def close(self) -> None:
        if getattr(self.runner, "timeline_dir", None) and self.runner.num_inferences:
            with open(f"{self.runner.timeline_dir}/run-0") as file:
                require(bool(json.load(file)["traceEvents"]), "it saves a timeline")
        self.context.close()
        require(not self.runner.is_active, "it is inactive after its context")


def on_onnxrt(model: Any) -> Session:
    runner = OnnxrtRunner(SessionFromOnnx(model.SerializeToString(), ["cpu"]), name="model")
    return Session(runner, "", {output.name: output.name for output in model.graph.output})


def on_runner(path: str, option: str) -> Session:
    """Polygraphy's own command line knows every runner, those of extension modules too."""
    tool, script = Run(), Script()
    parser = tool.setup_parser()
    groups = [group for group in tool.arg_groups.values() if isinstance(group, BaseRunnerArgs)]
    options = [group.get_name_opt()[1] for group in groups]
    assert option in options, f"Polygraphy has no runner {option}, only " + ", ".join(options)
    tool.parse(parser.parse_args([f"--{option}", "--model-type=onnx", path]))
    tool.arg_groups[RunnerSelectArgs].add_to_script(script)
    made: dict[str, Any] = {}
    exec(str(script), made)
    [runner] = made["runners"]
    runner.name = "model"
    graph = onnx.load(path, load_external_data=False).graph
    return Session(runner, "", {output.name: output.name for output in graph.output})


def try_runner(option: str) -> Session:
    text = '<ir_version: 8, opset_import: ["": 14]> g (float[1] x) => (float[1] y) {y=Identity(x)}'
    return on_runner(saved(onnx.parser.parse_model(text)), option)


def on_tf(model: Any, timeline: str | None) -> Session:
    specs = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in model.input.items()}
    traced = tf.function(lambda feeds: model(feeds)).get_concrete_function(specs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    outputs = {name: tensor.name for name, tensor in zip(sorted(model.output), frozen.outputs)}
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen.graph.as_graph_def(), name="")
    # The runner was written for TensorFlow 1.
    tf.RunOptions, tf.RunMetadata = tf.compat.v1.RunOptions, tf.compat.v1.RunMetadata
    opened = (tf.compat.v1.Session(graph=graph), list(outputs.values()))
    return Session(TfRunner(opened, timeline, name="model"), ":0", outputs)


def open_tf(builder: Builder, device: Device) -> str:
    timeline = '"timeline"' if builder.has(F.TIMELINE) else None
    return f"session = runner = on_tf(model, timeline={timeline})"


_OFFLINE = ("POLYGRAPHY_AUTOINSTALL_DEPS", "0")
_REUSED = lacks("a runner may reuse its output buffers", F.RESULTS_KEPT)

ONNXRT = Runtime(
    Stage(
        "polygraphy-onnxrt",
        modules=("onnxruntime", "polygraphy.backend.onnxrt"),
        sources=(__file__,),
        limits=(*onnxruntime.FROM_ONNX.stage.limits, *_REUSED),
        environment=(*onnxruntime.RUNTIME.stage.environment, _OFFLINE),
        cpu_only=True,
    ),
    open=lambda *_: "session = runner = on_onnxrt(model)",
    close="runner.close()",
    wraps="onnxruntime",
)
TF = Runtime(
    Stage(
        "polygraphy-tf",
        modules=("tensorflow", "polygraphy.backend.tf"),
        sources=(__file__,),
        limits=(
            *ORDINARY_MODELS,
            *_REUSED,
            *lacks(
                "a frozen graph has no variables, for a state or for a seed", F.STATEFUL, F.DROPOUT
            ),
        ),
        switches=(F.TIMELINE,),
        environment=(*keras.TENSORFLOW_SETTINGS, ("CUDA_VISIBLE_DEVICES", ""), _OFFLINE),
        cause=keras_session.CAUSE,
        cpu_only=True,
        slowness=2,
    ),
    open=open_tf,
    close="runner.close()",
    cleanup=keras_session.CLEANUP,
)


RUNNER_DEVICES = {"onnxrt": Device.CPU, "pluginref": Device.CPU, "trt": Device.GPU}


def on_named(option: str) -> Runtime:
    """The runner that `polygraphy run --OPTION` uses for an ONNX model."""
    opening = f'session = runner = on_runner({{}}, "{option}")'
    return Runtime(
        Stage(
            "polygraphy",
            modules=("onnx", "polygraphy.tools.run"),
            sources=(__file__, onnx_file.__file__),
            limits=ONNXRT.stage.limits if option == "onnxrt" else _REUSED,
            environment=ONNXRT.stage.environment,
            slowness=2,
        ),
        open=lambda *_: opening.format("saved(model)"),
        close="runner.close()",
        wraps=ONNXRT.wraps if option == "onnxrt" else "",
        find_gpu=f'"the device of the runner {option}"',
        needs_cuda=option == "trt",
        presence=f'try_runner("{option}").close()',
        open_user_model=opening.format("path"),
    )
