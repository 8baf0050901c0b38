"""Load one model on its own runtime, and work out its interface."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.check.interface.hints import Hints
from seqfuzz.fuzz.check.interface.understand import (
    Understood,
    first_reading,
    understand,
)
from seqfuzz.fuzz.check.request import CheckRequest
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.model_files import load_advice
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.installation.refusals import refusal
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.graphs import reading
from seqfuzz.oracles.user_model.hosts import OPENING, CannotLoad, Host, Hosts
from seqfuzz.oracles.user_model.program import Loading
from seqfuzz.oracles.user_model.routes import UserRoute, routes_for
from seqfuzz.strategies.text import clipped, listed, one_line
from seqfuzz.strategies.user_model.interface import Format, Interface, Source


@attrs.frozen(eq=False)
class DescribedModel:
    source: Source  # With its format, hash and part settled.
    facts: Mapping[str, Any]  # What its loader says of it.

    @property
    def inputs(self) -> Sequence[Mapping[str, Any]]:
        return list(self.facts["inputs"])

    @property
    def names(self) -> list[str]:
        return [port["name"] for side in ("inputs", "outputs") for port in self.facts[side]]


@attrs.frozen(eq=False)
class Loaded:
    host: Host
    understood: Understood
    described: DescribedModel


@attrs.frozen(eq=False)
class Loader:
    request: CheckRequest
    hosts: Hosts
    places: Places

    def begin_importing(self, source: Source) -> None:
        route = next(iter(routes_for(source.format).values()))
        if not source.format.is_factory and not self._missing(route):
            self.hosts.start(route, self._loading(source, Interface((), (), {})))

    def describe(self, source: Source, example: Interface) -> DescribedModel:
        """`example` is for a model that does not say what it takes."""
        if source.format is Format.ONNX:
            path = Path(source.path)
            return DescribedModel(source, reading.describe(reading.read(path), path.parent))
        factories = [Format.TORCH_FACTORY, Format.KERAS_FACTORY]
        problem = ""
        for kind in factories if source.format.is_factory else [source.format]:
            route, source = next(iter(routes_for(kind).values())), attrs.evolve(source, format=kind)
            if absent := self._missing(route):
                problem = problem or absent
                continue
            try:
                facts = self.hosts.start(route, self._loading(source, example)).describe()
            except CannotLoad as error:
                problem = load_advice(str(error))
                if "is no torch module" in problem:
                    continue
                break
            parts = facts.get("parts", ()) if kind is Format.TFLITE and not source.part else ()
            if parts and parts[0] != facts["part"]:
                return self.describe(attrs.evolve(source, part=parts[0]), example)
            settled = {
                "sha256": source.sha256 or facts["sha256"],
                "part": facts.get("part", source.part),
            }
            return DescribedModel(attrs.evolve(source, **settled), facts)
        problem = clipped(one_line(problem), 600)
        raise BadInput(one_line(f"{_shown(source)} cannot be loaded: {problem}"))

    def load(self, described: DescribedModel, hints: Hints, is_source: bool = False) -> Loaded:
        loading = self._loading(described.source, first_reading(described.facts, hints))
        pinned = () if is_source else self.request.pinned
        host = self._on_own_runtime(attrs.evolve(loading, settings=pinned, is_source=is_source))
        understood = understand(host, described.facts, hints)
        host.loading = attrs.evolve(host.loading, interface=understood.interface)
        return Loaded(host, understood, described)

    def _missing(self, route: UserRoute) -> str:
        return self.places.installation.missing(route.like) or ""

    def _loading(self, source: Source, interface: Interface) -> Loading:
        return Loading(source, interface, self.request.allow_pickle, os.getcwd())

    def _on_own_runtime(self, loading: Loading) -> Host:
        """ONNX has none, so it is the first that loads the model."""
        source, reasons = loading.source, {}
        routes = [*filter(_may_be_primary, routes_for(source.format).values())]
        for route in routes if source.format is Format.ONNX else routes[:1]:
            try:
                if not (reason := self._missing(route)):
                    host = self.hosts.start(route, loading)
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


def _may_be_primary(route: UserRoute) -> bool:
    on_cpu = route.like.device_for(Device.CPU) is Device.CPU
    return route.by_default and on_cpu and not route.in_float32


def _shown(source: Source) -> str:
    return source.path if source.format.is_factory else os.path.relpath(source.path)
