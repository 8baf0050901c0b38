"""What `seqfuzz routes` reports: each route's state, found by really importing its runtime."""

import contextlib
from collections.abc import Iterator, Sequence

import attrs

from seqfuzz.fuzz.installation.refusals import inspect_interpreter
from seqfuzz.fuzz.installation.selection import require_emulator
from seqfuzz.oracles.availability import find_gpus
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.process.zygote import Imports, Zygote
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.text import one_line


@attrs.frozen
class Readiness:
    """The fields are the keys of `seqfuzz routes --json`."""

    ready: bool
    versions: dict[str, str] = attrs.field(factory=dict)
    devices: tuple[str, ...] = ()
    gpu: str | None = None
    problem: str | None = None  # Why it is not ready, or else why it has no GPU.


def check_routes(settings: WorkerSettings, emulated: bool = False) -> dict[str, Readiness]:
    if emulated:
        require_emulator(settings)
    installation = inspect_interpreter(settings, ROUTES.values())
    installed = [route for route in ROUTES.values() if not installation.missing(route)]
    report = {name: Readiness(False, problem=installation.missing(r)) for name, r in ROUTES.items()}
    known = _import_together(settings, installed)
    with Runner(settings) as runner:
        gpus = find_gpus(installed, installation, runner, emulated)
        for route in installed:
            gpu = gpus[route.name]
            devices = ("CPU",) * (not route.gpu_only) + ("GPU",) * bool(gpu.name)
            try:
                versions = known.get(route) or runner.worker(Target(route)).versions()
                report[route.name] = Readiness(
                    True, versions, devices, gpu.name, gpu.why_not or None
                )
            except HarnessFault as fault:
                report[route.name] = Readiness(False, problem=str(fault))
    return report


def _import_together(
    settings: WorkerSettings, routes: Sequence[Route]
) -> dict[Route, dict[str, str]]:
    """The routes' versions, from as few processes as possible, less those that fail."""
    groups: list[tuple[Imports, list[Route]]] = []
    for route in routes:
        imports, members = settings.imports(Target(route)), [route]
        for index, (other, others) in enumerate(groups):
            environment = imports.environment | other.environment
            if other.python == imports.python and len(dict(environment)) == len(environment):
                modules = tuple(dict.fromkeys((*other.modules, *imports.modules)))
                groups[index] = (Imports(other.python, modules, environment), others + members)
                break
        else:
            groups.append((imports, members))
    found: dict[Route, dict[str, str]] = {}
    with contextlib.ExitStack() as stack:
        zygotes = [
            stack.enter_context(contextlib.closing(Zygote(i, lambda: False))) for i, _ in groups
        ]
        for zygote, (_, members) in zip(zygotes, groups, strict=True):
            with contextlib.suppress(HarnessFault):
                versions = zygote.versions()
                found |= {r: {p: versions[p] for p in r.packages if p in versions} for r in members}
    return found


def readiness_lines(report: dict[str, Readiness]) -> Iterator[str]:
    width = max(map(len, report))
    without_gpu: dict[str, list[str]] = {}
    for name, route in report.items():
        if not route.ready:
            yield f"{name:{width}}  not ready  {one_line(route.problem or '')}"
            continue
        versions = ", ".join(f"{module} {version}" for module, version in route.versions.items())
        devices = " and ".join(route.devices) or "no device here"
        devices += f" ({one_line(route.gpu)})" if route.gpu else ""
        yield f"{name:{width}}  ready      {versions}, on {devices}"
        if route.problem and not ROUTES[name].cpu_only:
            without_gpu.setdefault(one_line(route.problem), []).append(name)
    for problem, names in without_gpu.items():
        yield f"\nNo GPU for {', '.join(names)}: {problem}"
