"""The table of routes. A route is a chain of stages, from a case to its results."""

import attrs

from seqfuzz.oracles.builders.keras import KerasBuilder
from seqfuzz.oracles.builders.onnx import OnnxBuilder
from seqfuzz.oracles.builders.openvino import OpenVinoBuilder
from seqfuzz.oracles.builders.torch import TorchBuilder
from seqfuzz.oracles.runtimes import keras, onnxruntime, openvino, torch
from seqfuzz.oracles.stage import Builder, Device, Limit, Runtime, Stage
from seqfuzz.strategies.features import Features
from seqfuzz.strategies.scope import Scope


@attrs.frozen
class Route:
    builder: type[Builder]
    runtime: Runtime
    install: str  # What to `pip install` when it is missing.

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (self.builder.stage, self.runtime.stage)

    @property
    def stage_names(self) -> tuple[str, ...]:
        """A framework that runs its own models is named once."""
        return tuple(dict.fromkeys(stage.name for stage in self.stages))

    @property
    def name(self) -> str:
        return "/".join(self.stage_names)

    @property
    def modules(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(module for stage in self.stages for module in stage.modules))

    def environment(self, device: Device) -> dict[str, str]:
        shared = {key: value for stage in self.stages for key, value in stage.environment}
        return {**shared, **self.runtime.device_environment.get(device, {})}

    def limits(self, device: Device) -> list[Limit]:
        declared = (limit for stage in self.stages for limit in stage.limits)
        return [limit for limit in declared if limit.device in (None, device)]

    def refusal(self, features: Features, device: Device) -> str | None:
        """Why the route cannot take a case with these features, if it cannot."""
        return next((lim.reason for lim in self.limits(device) if lim.features <= features), None)

    def scope(self, device: Device, required: Features, unwanted: Features) -> Scope:
        return Scope(
            required=required,
            excluded=(
                *(limit.features for limit in self.limits(device)),
                *(frozenset({feature}) for feature in unwanted),
            ),
            switches=frozenset(switch for stage in self.stages for switch in stage.switches),
        )


# Quickest to start first, so that a short campaign reaches the most routes.
ROUTES = {
    route.name: route
    for route in (
        Route(OnnxBuilder, onnxruntime.RUNTIME, install="onnx onnxruntime"),
        Route(OpenVinoBuilder, openvino.RUNTIME, install="openvino"),
        Route(OnnxBuilder, openvino.RUNTIME, install="onnx openvino"),
        Route(TorchBuilder, torch.RUNTIME, install="torch"),
        Route(KerasBuilder, keras.RUNTIME, install="tensorflow keras"),
    )
}
