"""Where an entry can run, with one interpreter."""

from collections.abc import Sequence
from typing import Self

import attrs

from seqfuzz.fuzz.entry import Entry
from seqfuzz.fuzz.errors import CannotRun
from seqfuzz.fuzz.plan import inspect_interpreter, no_gpu
from seqfuzz.oracles.availability import Gpu, absence, find_gpus
from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.pool import WorkerSettings
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.variants import route_named
from seqfuzz.strategies.supplied.interface import Source


@attrs.frozen
class Place:
    target: Target
    gpu: str | None


class Places:
    """Without a device, an entry runs on the CPU unless it fails only on a GPU."""

    def __init__(self, settings: WorkerSettings, device: Device | None = None) -> None:
        self.settings, self._device = settings, device
        self.installation = inspect_interpreter(settings, ROUTES.values())
        self._gpus: dict[str, Gpu] = {}
        self.models: list[Source] = []  # Supplied ones that the user has named.
        self.allow_pickle = False
        if device is Device.GPU:
            with Runner(settings) as runner:
                self._gpus = find_gpus(list(ROUTES.values()), self.installation, runner)
            if not any(gpu.name for gpu in self._gpus.values()):
                raise no_gpu({name: gpu.why_not for name, gpu in self._gpus.items()})

    def with_models(self, models: Sequence[str], allow_pickle: bool) -> Self:
        if models:
            from seqfuzz.fuzz.check.sources import find_source  # It imports onnx, which is slow.

            self.models = [*map(find_source, models)]
        self.allow_pickle = allow_pickle
        return self

    @property
    def installed(self) -> list[Route]:
        return [route for route in ROUTES.values() if not self.installation.missing(route)]

    def of(self, entry: Entry, runner: Runner) -> Place:
        if (route := route_named(entry.route)) is None:
            raise CannotRun(f"this seqfuzz has no route {entry.route}; a plugin's needs --plugin")
        return self.for_route(route, runner, entry.gpu_only)

    def for_route(self, route: Route, runner: Runner, gpu_only: bool = False) -> Place:
        device = self._device or (Device.GPU if gpu_only else Device.CPU)
        if missing := self.installation.missing(route) or absence(route, runner):
            raise CannotRun(missing)
        if gpu_only and device is Device.CPU:
            raise CannotRun("it fails only on a GPU")
        gpu = self._gpu(route, runner) if device is Device.GPU else Gpu(None)
        if gpu.why_not:
            raise CannotRun(f"{route.name} has no GPU: {gpu.why_not}")
        return Place(Target(route, device), gpu.name)

    def _gpu(self, route: Route, runner: Runner) -> Gpu:
        if route.name not in self._gpus:
            self._gpus.update(find_gpus([route], self.installation, runner))
        return self._gpus[route.name]
