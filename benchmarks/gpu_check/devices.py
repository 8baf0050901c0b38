"""The routes that have a GPU here, and the versions that they run with."""

import attrs

from benchmarks.gpu_check.part import Part, Result
from seqfuzz.fuzz.installation.refusals import inspect_interpreter
from seqfuzz.fuzz.store.entry import this_hardware
from seqfuzz.oracles.availability import find_gpus
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.text import one_line


def find_devices(runner: Runner, emulated: bool) -> tuple[list[Target], Part]:
    routes = [route for route in ROUTES.values() if not route.cpu_only]
    installation = inspect_interpreter(runner.settings, routes)
    gpus = find_gpus(routes, installation, runner, emulated)
    ready = [route for route in routes if gpus[route.name].name]
    left_out = {name: gpu.why_not for name, gpu in gpus.items() if not gpu.name}
    alike: dict[str, list[str]] = {}
    for name, gpu in sorted(gpus.items(), key=lambda item: not item[1].name):
        alike.setdefault(gpu.name or f"no GPU ({gpu.why_not})", []).append(name)
    part = Part(
        Result.PASSED if ready else Result.FAILED,
        f"{len(ready)} of {len(routes)} routes have a GPU",
        tuple(f"{one_line(device)}: {', '.join(names)}" for device, names in alike.items()),
        {
            "host": attrs.asdict(this_hardware(None)),
            "routes": {
                route.name: {"gpu": gpus[route.name].name, "versions": installation.versions(route)}
                for route in ready
            },
            "left_out": left_out,
        },
    )
    return [Target(route, Device.GPU, emulated) for route in ready], part
