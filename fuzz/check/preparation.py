"""Settle what is compared with what, on which routes."""

import attrs

from seqfuzz.fuzz.check.interface.questions import Questions, with_file
from seqfuzz.fuzz.check.interface.understand import (
    Understood,
    example_of,
)
from seqfuzz.fuzz.check.models import Loaded, Loader
from seqfuzz.fuzz.check.pairing import load_both
from seqfuzz.fuzz.check.request import CheckRequest
from seqfuzz.fuzz.errors import BadInput, CannotRun
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.installation.refusals import NEEDS_GPU, refusal
from seqfuzz.fuzz.installation.selection import add_variants, match_names
from seqfuzz.oracles.backends.named_routes import MARK
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.hosts import Host, Hosts
from seqfuzz.oracles.user_model.routes import UserRoute, routes_for
from seqfuzz.strategies.data.settings import split_setting
from seqfuzz.strategies.text import clipped, one_line
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.interface import Counterpart, Format

SOURCE = "source"  # What stands for its route in a summary.


@attrs.define(eq=False)
class CheckPlan:
    request: CheckRequest
    primary: Host  # It runs the source, if there is one.
    model: Loaded  # The one that is checked, on its own runtime.
    named: set[str]  # The routes that were asked for in full, and so must be able to run.
    against: Counterpart | None = None
    others: list[Host] = attrs.field(factory=list)
    gpus: dict[Host, str | None] = attrs.field(factory=dict)
    left_out: dict[str, str] = attrs.field(factory=dict)
    unloaded: set[str] = attrs.field(factory=set)  # Those left out since they refused the model.
    primary_only: bool = False  # Whether --routes asks for no other.

    @property
    def understood(self) -> Understood:
        return self.model.understood

    @property
    def blank(self) -> UserCase:
        """What all of the check's cases have in common."""
        source, interface = self.model.described.source, self.understood.interface
        return UserCase(source, interface, (), against=self.against, settings=self.request.pinned)

    def label(self, host: Host) -> str:
        """On a GPU, the primary route takes part twice."""
        on_cpu = host is self.primary and self.request.device is not Device.CPU
        return SOURCE if host.loading.is_source else host.route.name + " (CPU)" * on_cpu

    def leave_out(self, route: str, reason: str) -> None:
        self.left_out[route] = clipped(one_line(reason), 300)
        if route in self.named:
            reasons = {route: self.left_out[route]}
            raise refusal("a route that was asked for cannot run", reasons, "See `seqfuzz routes`.")


def make_check_plan(request: CheckRequest, hosts: Hosts) -> CheckPlan:
    if request.anonymise and request.against:
        raise BadInput("--anonymise cannot rewrite two models alike. Leave out --against.")
    if request.anonymise and request.source.format is not Format.ONNX:
        raise BadInput("--anonymise rewrites ONNX models only. Export the model, and check that.")
    if request.hints.match and not request.against:
        raise BadInput("--match pairs names with those of a source. Name that with --against.")
    add_variants(request.routes)
    on_cpu = Places(request.settings)
    on_gpu = request.device is Device.GPU
    places = Places(request.settings, Device.GPU, request.emulated) if on_gpu else on_cpu
    try:
        plan = _with_models(Loader(request, hosts, on_cpu))
    except Questions as questions:
        raise with_file(questions, request.hints, request.out / "check.toml") from None
    home = plan.model.host
    with Runner(request.settings) as runner:
        for route in _chosen(plan):
            if route.like.gpu_only and not on_gpu:
                if route.name in plan.named:
                    plan.leave_out(route.name, NEEDS_GPU)
                continue
            try:
                elsewhere = MARK in route.name and route.like.cpu_only
                place = (on_cpu if elsewhere else places).for_route(route.like, runner)
            except CannotRun as reason:
                plan.leave_out(route.name, str(reason))
                continue
            is_home = (route.name, place.target.device) == (home.route.name, Device.CPU)
            if route.in_float32 and request.emulated:
                plan.leave_out(route.name, "the emulated GPU has no arithmetic in float16")
            elif reason_not := route.cannot(plan.understood.interface):
                plan.leave_out(route.name, reason_not)
            elif plan.against or not is_home:
                plan.others.append(
                    home if is_home else hosts.start(route, home.loading, place.target)
                )
                plan.gpus[plan.others[-1]] = place.gpu
    if home not in (plan.primary, *plan.others):
        home.close()
    taking = {h.route.like.runtime.stage.name for h in (home, *plan.others) if h.route.configured}
    for setting in (s for s in request.pinned if split_setting(s)[0] not in taking):
        raise BadInput(f"--setting {setting}: no route that takes it runs this model")
    return plan


def _with_models(loader: Loader) -> CheckPlan:
    request = loader.request
    if request.against:
        model, source, against = load_both(loader, request.against)
        return CheckPlan(request, source.host, model, set(), against)
    described = loader.describe(request.source, example_of(request.hints))
    match_names(request.routes, routes_for(described.source.format))  # Before the wait.
    model = loader.load(described, request.hints)
    return CheckPlan(request, model.host, model, set())


def _chosen(plan: CheckPlan) -> list[UserRoute]:
    """With a source, the artifact is in question, so by default only its own runtime runs it."""
    request, home = plan.request, plan.model.host.route.name
    routes = routes_for(plan.blank.source.format)
    chosen = match_names(request.routes, routes)
    plan.named = {name for name, in_full in chosen.items() if in_full}
    plan.primary_only = bool(request.routes) and chosen.keys() <= {home, f"{home}-default"}
    usual = [routes[name] for name in chosen if routes[name].by_default or name in plan.named]
    if not plan.against or request.routes or request.device is not Device.CPU:
        return usual
    pinned = {split_setting(setting)[0] for setting in request.pinned}
    return [
        route
        for route in usual
        if home in (route.name, route.in_float32)
        or (route.configured and route.like.runtime.stage.name in pinned)
    ]
