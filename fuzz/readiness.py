"""What `seqfuzz routes` reports: each route's state, found by really importing its runtime."""

from collections.abc import Iterator

import attrs

from seqfuzz.fuzz.plan import inspect_interpreter
from seqfuzz.fuzz.text import one_line
from seqfuzz.oracles.availability import find_gpus
from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.pool import WorkerSettings
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.verdict import HarnessFault


@attrs.frozen
class Readiness:
    """The fields are the keys of `seqfuzz routes --json`."""

    ready: bool
    versions: dict[str, str] = attrs.field(factory=dict)
    devices: tuple[str, ...] = ()
    gpu: str | None = None
    problem: str | None = None  # Why it is not ready, or else why it has no GPU.


def check_routes(settings: WorkerSettings) -> dict[str, Readiness]:
    installation = inspect_interpreter(settings.python, ROUTES.values())
    installed = [route for route in ROUTES.values() if not installation.missing(route)]
    report = {name: Readiness(False, problem=installation.missing(r)) for name, r in ROUTES.items()}
    with Runner(settings) as runner:
        workers = {route.name: runner.worker(Target(route)) for route in installed}
        for name, gpu in find_gpus(installed, installation, runner).items():
            devices = ("CPU", "GPU") if gpu.name else ("CPU",)
            try:
                versions = workers[name].versions()
                report[name] = Readiness(True, versions, devices, gpu.name, gpu.why_not or None)
            except HarnessFault as fault:
                report[name] = Readiness(False, problem=str(fault))
    return report


def readiness_lines(report: dict[str, Readiness]) -> Iterator[str]:
    width = max(map(len, report))
    for name, route in report.items():
        if not route.ready:
            yield f"{name:{width}}  not ready  {one_line(route.problem or '')}"
            continue
        versions = ", ".join(f"{module} {version}" for module, version in route.versions.items())
        yield f"{name:{width}}  ready      {versions}, on {' and '.join(route.devices)}"
        gpu = f"GPU: {route.gpu}" if route.gpu else f"no GPU: {route.problem}"
        yield f"{'':{width}}             {one_line(gpu)}"
