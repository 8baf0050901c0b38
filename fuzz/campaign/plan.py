"""Check a campaign's request before it starts, and settle which routes take part."""

from collections.abc import Mapping, Sequence

import attrs

from seqfuzz.fuzz.bookkeeping.options import CampaignOptions, refuse_nesting
from seqfuzz.fuzz.campaign.job import Shard
from seqfuzz.fuzz.campaign.journal import Recording
from seqfuzz.fuzz.campaign.steering.recipes import Steer
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.fuzz.installation.refusals import NEEDS_GPU, inspect_interpreter, no_gpu, refusal
from seqfuzz.fuzz.installation.selection import require_emulator
from seqfuzz.fuzz.store.entry import this_hardware
from seqfuzz.oracles.availability import absence, find_gpus, why_refused
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.drawing.keyed import PROBE_ATTEMPTS, CaseSource
from seqfuzz.strategies.features import ordered
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import SWITCHES, closure


@attrs.frozen
class Launch:
    """Where and with what the cases run, as the user gave it."""

    python: str | None = None
    plugins: tuple[str, ...] = ()
    scheduler: str | None = None
    workers: int | None = None


@attrs.frozen(kw_only=True)
class Request(CampaignOptions):
    routes: Mapping[Route, bool]  # Whether each was named in full, and so must be able to run.
    baseline: WorkerSettings | None = None  # If given, only what this gets right can be a failure.
    quotas: Mapping[str, int] | None = None  # Each route's number of cases, in place of `cases`.
    steer: frozenset[Steer] = frozenset(Steer)
    repeat: Recording | None = None  # If given, its jobs are the campaign's.
    shard: Shard = attrs.field(factory=Shard)
    launch: Launch = attrs.field(factory=Launch)
    pinned: tuple[str, ...] = ()  # The user's settings.

    @property
    def is_counted(self) -> bool:
        """Whether each route has a number of cases, in place of a share of the time."""
        return self.cases is not None or bool(self.quotas or self.repeat)

    def source(self, route: Route) -> CaseSource:
        return CaseSource(self.scope(route), self.pinned_on(route))

    def pinned_on(self, route: Route) -> tuple[str, ...]:
        return tuple(s for s in self.pinned if s.partition(":")[0] == route.runtime.settings_of)

    def scope(self, route: Route) -> Scope:
        return route.scope(self.device, self.required, self.unwanted)


@attrs.frozen
class Plan:
    request: Request
    routes: dict[Route, str | None]  # Those that run, each with the name of its GPU.
    left_out: dict[str, str]  # The others by name, each with the reason.
    for_blame: tuple[Route, ...] = ()  # Those that can help to blame a stage, selected or not.
    versions: dict[str, dict[str, str]] = attrs.field(factory=dict)  # Of each route's packages.

    def machine(self, name: str) -> Machine:
        gpus = {route.name: gpu for route, gpu in self.routes.items()}
        return Machine(name, this_hardware(None), gpus, self.versions, self.left_out)


def check_request(request: Request) -> None:
    if both := closure(request.required) & request.unwanted:
        raise BadInput(f"--with needs {', '.join(ordered(both))}, which --without rules out")
    refuse_nesting(request.out, request.corpus)


def require_routes(request: Request, left_out: Mapping[str, str]) -> None:
    """Some route must be able to run, and so must each that was named in full."""
    named = {
        r.name: left_out[r.name]
        for r, must in request.routes.items()
        if must and r.name in left_out
    }
    hidden = request.device is Device.CPU
    if named or all(r.name in left_out or (hidden and r.gpu_only) for r in request.routes):
        headline = "a route that was asked for cannot run" if named else "no route can run"
        reasons = named or left_out or {route.name: NEEDS_GPU for route in request.routes}
        raise refusal(headline, reasons, "See `seqfuzz routes`.")


def make_plan(request: Request) -> Plan:
    """For this machine."""
    installation = inspect_interpreter(request.settings, ROUTES.values())
    if request.emulated:
        require_emulator(request.settings)
    on_cpu = request.device is Device.CPU
    routes: dict[Route, str | None] = {
        route: None
        for route, named in request.routes.items()
        if named or not (on_cpu and route.gpu_only)
    }
    order = [route.name for route in routes]
    left_out: dict[str, str] = {}

    def leave_out(reasons: Mapping[Route, str | None]) -> None:
        for route, reason in reasons.items():
            if reason:
                left_out[route.name] = reason
                del routes[route]

    leave_out({route: installation.missing(route) for route in routes})
    leave_out({route: NEEDS_GPU for route in routes if on_cpu and route.gpu_only})
    with Runner(request.settings) as runner:
        leave_out({route: absence(route, runner, request.emulated) for route in routes})
        require_routes(request, left_out)
        asked = [r for r in routes if not on_cpu or r.device_for(Device.CPU) is not Device.CPU]
        gpus = find_gpus(asked, installation, runner, request.emulated)
        _try_settings(request, [r for r in routes if r not in asked or gpus[r.name].name], runner)
    routes.update({route: gpus[route.name].name for route in asked})
    leave_out({route: gpus[route.name].why_not for route in asked})
    if not routes and not on_cpu:
        raise no_gpu({name: left_out[name] for name in order}, request.emulated)
    require_routes(request, left_out)

    leave_out({route: _out_of_scope(request, route) for route in routes})
    if not routes:
        raise refusal("no route has such cases", left_out, "Loosen --with or --without.")
    require_routes(request, left_out)
    for_blame = tuple(r for r in ROUTES.values() if not installation.missing(r) and not r.gpu_only)
    versions = {route.name: installation.versions(route) for route in routes}
    return Plan(request, routes, left_out, for_blame, versions)


def _try_settings(request: Request, routes: Sequence[Route], runner: Runner) -> None:
    """One that its runtime refuses would make every case a finding."""
    for setting in request.pinned if routes else ():
        taking = [route for route in routes if setting in request.pinned_on(route)]
        if not taking:
            raise BadInput(f"no route that can run takes the setting {setting}")
        for route in {route.runtime.stage.name: route for route in reversed(taking)}.values():
            target = Target(route, request.device, request.emulated)
            if problem := why_refused(setting, target, runner):
                raise BadInput(f"{route.name} refuses the setting {setting}: {problem}")


def _out_of_scope(request: Request, route: Route) -> str | None:
    if not request.required and not request.unwanted:
        return route.limit_on(frozenset(), request.device)
    required, scope = closure(request.required), request.scope(route)
    if reason := route.limit_on(required, request.device):
        return reason
    if ruled_out := closure(route.needs) & request.unwanted:
        return f"it is only for cases with {', '.join(ordered(ruled_out))}"
    if foreign := required & SWITCHES - scope.switches:
        return f"it has no option {', '.join(ordered(foreign))}"
    if CaseSource(scope).draw("any", PROBE_ATTEMPTS) is None:
        return "none of its cases passes --with and --without"
    return None
