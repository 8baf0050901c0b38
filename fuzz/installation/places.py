"""Where an entry can run, with one interpreter."""

from collections.abc import Sequence
from typing import Self

import attrs

from seqfuzz.fuzz.errors import BrokenEntry, CannotRun, NotAsked
from seqfuzz.fuzz.installation.refusals import NEEDS_GPU, inspect_interpreter, no_gpu
from seqfuzz.fuzz.installation.selection import require_emulator
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.availability import Gpu, absence, find_gpus
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.backends.routes import ON_TRANSFORMERS, ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import NO_EMULATOR, WorkerSettings
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.text import suggestion
from seqfuzz.strategies.user_model.interface import Source


def no_such_route(name: str) -> BrokenEntry:
    near = suggestion(name, ROUTES)
    hint = "See `seqfuzz routes`." if near.startswith("Choose") else near
    return BrokenEntry(f"this seqfuzz has no route {name}; a plugin's needs --plugin. {hint}")


@attrs.frozen
class Place:
    target: Target
    gpu: str | None


class Places:
    """Without a device, an entry runs on the CPU unless it fails only on a GPU.

    One that was found on an emulated GPU then runs there, if those are set up.
    """

    def __init__(
        self, settings: WorkerSettings, device: Device | None = None, emulated: bool = False
    ) -> None:
        if emulated:
            require_emulator(settings)
        self.settings, self._device, self._emulated = settings, device, emulated
        self.installation = inspect_interpreter(settings, [*ROUTES.values(), ON_TRANSFORMERS])
        self._gpus: dict[tuple[str, bool], Gpu] = {}
        self.models: list[Source] = []  # Those that the user has named.
        self.allow_pickle = False
        if device is Device.GPU:
            with Runner(settings) as runner:
                gpus = self._find_gpus(list(ROUTES.values()), runner, emulated)
            if not any(gpu.name for gpu in gpus.values()):
                raise no_gpu({name: gpu.why_not for name, gpu in gpus.items()}, emulated)

    def with_models(self, models: Sequence[str], allow_pickle: bool) -> Self:
        if models:
            from seqfuzz.fuzz.installation.model_files import (
                find_source,  # It imports onnx, which is slow.
            )

            self.models = [*map(find_source, models)]
        self.allow_pickle = allow_pickle
        return self

    @property
    def installed(self) -> list[Route]:
        wanted = (r for r in ROUTES.values() if self._device is Device.GPU or not r.gpu_only)
        return [route for route in wanted if not self.installation.missing(route)]

    def of(self, entry: Entry, runner: Runner, route: Route | None = None) -> Place:
        """`route` is for a user's model's entry: the drawn route that its own is like."""
        if (route := route or route_named(entry.route)) is None:
            raise no_such_route(entry.route)
        if self._device or not entry.gpu_only:
            if entry.gpu_only and route.device_for(self._device or Device.GPU) is Device.CPU:
                raise NotAsked("it fails only on a GPU")
            return self._place(Target(route, self._device or Device.CPU, self._emulated), runner)
        as_found = entry.hardware.emulated and self.settings.emulator is not None
        try:
            return self._place(Target(route, Device.GPU, self._emulated or as_found), runner)
        except CannotRun as reason:
            if self._emulated:
                raise
            way_out = f"; {NO_EMULATOR}" * (entry.hardware.emulated and not as_found)
            raise NotAsked(f"{reason}{way_out}") from None

    def for_route(self, route: Route, runner: Runner) -> Place:
        return self._place(Target(route, self._device or Device.CPU, self._emulated), runner)

    def _place(self, target: Target, runner: Runner) -> Place:
        route, emulated = target.route, target.emulated
        if route.gpu_only and self._device is Device.CPU:
            raise NotAsked(NEEDS_GPU)
        if missing := self.installation.missing(route) or absence(route, runner, emulated):
            raise CannotRun(missing)
        if target.device is Device.CPU and self._device is not Device.GPU:
            return Place(target, None)
        if (route.name, emulated) not in self._gpus:
            self._find_gpus([route], runner, emulated)
        if (gpu := self._gpus[route.name, emulated]).why_not:
            never = route.cpu_only or (emulated and route.runtime.needs_cuda)
            raise (NotAsked if never else CannotRun)(f"{route.name} has no GPU: {gpu.why_not}")
        return Place(target, gpu.name)

    def _find_gpus(self, routes: list[Route], runner: Runner, emulated: bool) -> dict[str, Gpu]:
        found = find_gpus(routes, self.installation, runner, emulated)
        self._gpus |= {(name, emulated): gpu for name, gpu in found.items()}
        return found
