"""Where a case runs."""

import attrs

from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.data.case import Case


@attrs.frozen(init=False)
class Target:
    route: Route
    device: Device
    emulated: bool  # Whether its GPU is a software one.

    def __init__(self, route: Route, device: Device = Device.CPU, emulated: bool = False) -> None:
        device = route.device_for(device)
        self.__attrs_init__(route, device, emulated and device is Device.GPU)

    @property
    def on_cpu(self) -> "Target":
        return Target(self.route.twin)

    @property
    def reuses_models(self) -> bool:
        """Compiling is what a case costs on a GPU, so even shrinking keeps the compiled model."""
        return self.device is Device.GPU and self.route.runtime.reopen is not None

    def reuses_model_of(self, case: Case) -> bool:
        return case.shares_model or self.reuses_models

    @property
    def sums_in_half(self) -> bool:
        runtime = self.route.runtime
        return self.device is Device.GPU and (runtime.needs_cuda or runtime.half_arithmetic)

    def beside(self, route: Route) -> "Target":
        """Another route, on the same device if a flag can choose that."""
        pinned = self.route.label and self.route.runtime.device
        return Target(route, Device.CPU if pinned else self.device, self.emulated)
