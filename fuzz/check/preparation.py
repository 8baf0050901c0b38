"""Load a user's model, and settle which routes take part."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.bookkeeping.options import CampaignOptions
from seqfuzz.fuzz.check.interface.hints import Hints
from seqfuzz.fuzz.check.interface.understand import (
    Understood,
    example_of,
    first_reading,
    understand,
)
from seqfuzz.fuzz.errors import BadInput, CannotRun
from seqfuzz.fuzz.installation.model_files import load_advice
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.installation.refusals import NEEDS_GPU, refusal
from seqfuzz.fuzz.installation.selection import add_variants, match_names
from seqfuzz.oracles.backends.named_routes import MARK
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.graphs import reading
from seqfuzz.oracles.user_model.hosts import OPENING, CannotLoad, Host, Hosts
from seqfuzz.oracles.user_model.program import Loading
from seqfuzz.oracles.user_model.routes import UserRoute, routes_for
from seqfuzz.strategies.text import clipped, listed, one_line
from seqfuzz.strategies.user_model.interface import Format, Interface, Source


@attrs.frozen(kw_only=True, eq=False)
class CheckRequest(CampaignOptions):
    source: Source
    hints: Hints
    routes: str = ""
    anonymise: bool = False
    allow_pickle: bool = False


@attrs.define(eq=False)
class CheckPlan:
    request: CheckRequest
    primary: Host
    understood: Understood
    named: set[str]  # The routes that were asked for in full, and so must be able to run.
    others: list[Host] = attrs.field(factory=list)
    gpus: dict[Host, str | None] = attrs.field(factory=dict)
    left_out: dict[str, str] = attrs.field(factory=dict)
    unloaded: set[str] = attrs.field(factory=set)  # Those left out since they refused the model.
    primary_only: bool = False  # Whether --routes asks for no other.

    def label(self, host: Host) -> str:
        """On a GPU, the primary route takes part twice."""
        on_cpu = host is self.primary and self.request.device is not Device.CPU
        return host.route.name + " (CPU)" * on_cpu

    def leave_out(self, route: str, reason: str) -> None:
        self.left_out[route] = clipped(one_line(reason), 300)
        if route in self.named:
            reasons = {route: self.left_out[route]}
            raise refusal("a route that was asked for cannot run", reasons, "See `seqfuzz routes`.")


def make_check_plan(request: CheckRequest, hosts: Hosts) -> CheckPlan:
    if request.anonymise and request.source.format is not Format.ONNX:
        raise BadInput("--anonymise rewrites ONNX models only. Export the model, and check that.")
    add_variants(request.routes)
    on_cpu = Places(request.settings)
    on_gpu = request.device is Device.GPU
    places = Places(request.settings, Device.GPU, request.emulated) if on_gpu else on_cpu
    with Runner(request.settings) as runner:

        def missing(route: UserRoute) -> str:
            return on_cpu.installation.missing(route.like) or ""

        source, description = _describe(request, hosts, missing)
        routes = routes_for(source.format)
        chosen = match_names(request.routes, routes)
        loading = _loading(request, source, first_reading(description, request.hints))
        primary = _load_primary(
            hosts, loading, [*filter(_may_be_primary, routes.values())], missing
        )
        understood = understand(primary, description, request.hints)
        primary.loading = loading = attrs.evolve(loading, interface=understood.interface)
        plan = CheckPlan(
            request, primary, understood, {name for name, full in chosen.items() if full}
        )
        plan.primary_only = bool(request.routes) and chosen.keys() == {primary.route.name}
        for route in (routes[n] for n in chosen if routes[n].by_default or n in plan.named):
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
            if reason_not := route.cannot(understood.interface):
                plan.leave_out(route.name, reason_not)
            elif (route.name, place.target.device) != (primary.route.name, Device.CPU):
                plan.others.append(hosts.start(route, loading, place.target))
                plan.gpus[plan.others[-1]] = place.gpu
    return plan


def _may_be_primary(route: UserRoute) -> bool:
    return route.by_default and route.like.device_for(Device.CPU) is Device.CPU


def _loading(request: CheckRequest, source: Source, interface: Interface) -> Loading:
    return Loading(source, interface, request.allow_pickle, os.getcwd())


def _describe(
    request: CheckRequest, hosts: Hosts, missing: Callable[[UserRoute], str]
) -> tuple[Source, Mapping[str, Any]]:
    source = request.source
    if source.format is Format.ONNX:
        return source, reading.describe(reading.read(Path(source.path)))
    kinds = (
        [Format.TORCH_FACTORY, Format.KERAS_FACTORY]
        if source.format.is_factory
        else [source.format]
    )
    problem = ""
    for kind in kinds:
        route, source = next(iter(routes_for(kind).values())), attrs.evolve(source, format=kind)
        if absent := missing(route):
            problem = problem or absent
            continue
        try:
            description = hosts.start(
                route, _loading(request, source, example_of(request.hints))
            ).describe()
        except CannotLoad as error:
            problem = load_advice(str(error))
            if "is no torch module" in problem:
                continue
            break
        return attrs.evolve(source, sha256=source.sha256 or description["sha256"]), description
    raise BadInput(
        one_line(f"{_shown(source)} cannot be loaded: {clipped(one_line(problem), 600)}")
    )


def _shown(source: Source) -> str:
    return source.path if source.format.is_factory else os.path.relpath(source.path)


def _load_primary(
    hosts: Hosts,
    loading: Loading,
    routes: Sequence[UserRoute],
    missing: Callable[[UserRoute], str],
) -> Host:
    """The format's own runtime. ONNX has none, so it is the first that loads the model."""
    source, reasons = loading.source, {}
    for route in routes if source.format is Format.ONNX else routes[:1]:
        try:
            if not (reason := missing(route)):
                host = hosts.start(route, loading)
                if not (opened := host.run(OPENING)).failed:
                    return host
                reason = opened.message
        except CannotLoad as error:
            reason = str(error)
        reasons[route.name] = clipped(one_line(reason), 300)
    way_out = "Check that the file is whole."
    if source.format is Format.ONNX:
        if unknown := reading.unknown_operators(reading.read(Path(source.path))):
            way_out = one_line(f"Not in the ONNX standard: the operator {listed(unknown)}.")
        else:
            way_out = "A newer runtime may take it: see --python."
    raise refusal(one_line(f"no route can load {_shown(source)}"), reasons, way_out)
