"""A route is a chain of stages, from a case to its results."""

import functools

import attrs

from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.runtime import Converter, Runtime
from seqfuzz.oracles.stages.stage import Device, Limit, Stage
from seqfuzz.strategies.features import F, Features, ordered
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import SPECIALITIES

# From here on a stage converts, and its model costs far more than an inference on it.
COSTLY_SLOWNESS = 3

_ANY_SESSION = (
    *(F.STRIDED_INPUT, F.INTERLEAVED, F.INDEPENDENT_ROWS, F.NAN_PADDING),
    *(F.REPEATED, F.INPUTS_KEPT, F.RESULTS_KEPT),
)


@attrs.frozen(cache_hash=True)
class Route:
    builder: type[Builder]
    converters: tuple[Converter, ...]
    runtime: Runtime
    label: str = ""  # Its name, where the stages' names do not spell it.
    about: str = attrs.field(default="", eq=False)

    @functools.cached_property
    def stages(self) -> tuple[Stage, ...]:
        return (self.builder.stage, *(c.stage for c in self.converters), self.runtime.stage)

    @functools.cached_property
    def name(self) -> str:
        """A framework that runs its own models is named once: `torch`, `keras-jax`."""
        names = list(dict.fromkeys(stage.name for stage in self.stages))
        own_runtime = len(self.stages) == 2 and names[-1].startswith(f"{names[0]}-")
        return self.label or "/".join(names[own_runtime:])

    @property
    def blamable(self) -> set[str]:
        """The stages whose bugs can show on this route."""
        wrapped = (self.runtime.wraps, *(converter.wraps for converter in self.converters))
        return {*(stage.name for stage in self.stages), *wrapped} - {""}

    @functools.cached_property
    def twin(self) -> "Route":
        """The route that runs the same models on the CPU."""
        on_cpu = self.runtime.on_cpu
        return Route(self.builder, self.converters, on_cpu) if on_cpu else self

    def device_for(self, asked: Device) -> Device:
        return self.runtime.device or asked

    @functools.cached_property
    def modules(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(module for stage in self.stages for module in stage.modules))

    @property
    def packages(self) -> tuple[str, ...]:
        """The top-level modules."""
        return tuple(dict.fromkeys(module.partition(".")[0] for module in self.modules))

    @functools.cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for stage in self.stages for path in stage.sources))

    @property
    def makes_stateful(self) -> bool:
        """Whether a stage after the builder keeps the state that the model takes and returns."""
        return self.runtime.holds_state or any(c.holds_state for c in self.converters)

    @property
    def legacy(self) -> bool:
        return any(stage.legacy for stage in self.stages)

    @property
    def cpu_only(self) -> bool:
        return any(stage.cpu_only for stage in self.stages)

    @property
    def gpu_only(self) -> bool:
        """Whether only --device GPU selects it. One whose name says where it runs needs no flag."""
        return self.runtime.device is Device.GPU and not self.label

    @functools.cached_property
    def slowness(self) -> int:
        return max(stage.slowness for stage in self.stages)

    @functools.cached_property
    def step_slowness(self) -> int:
        working = (self.runtime.stage, *(c.stage for c in self.converters if c.deferred))
        return max(stage.slowness for stage in working)

    @functools.cached_property
    def needs(self) -> Features:
        return frozenset(feature for stage in self.stages for feature in stage.needs)

    @functools.cached_property
    def switches(self) -> Features:
        """Those of its stages, and the ways of calling that any such session allows."""
        own = frozenset(switch for stage in self.stages for switch in stage.switches)
        general = {*_ANY_SESSION, *([F.STREAMING] if F.DYNAMIC_TIME in own else [])}
        # On a state that seqfuzz carries, these would only test seqfuzz.
        if self.builder.holds_state or self.makes_stateful:
            settable = not self.limit_on(frozenset({F.SET}), Device.CPU)
            general |= {F.FRESH_RESET, *([F.SET_QUERIED, F.SNAPSHOT] if settable else [])}
        return own | general

    def environment(self, device: Device) -> dict[str, str]:
        shared = {key: value for stage in self.stages for key, value in stage.environment}
        return {**shared, **self.runtime.device_environment.get(device, {})}

    def limits(self, device: Device) -> list[Limit]:
        return [limit for limit in self._limits if limit.device in (None, self.device_for(device))]

    @functools.cached_property
    def _limits(self) -> tuple[Limit, ...]:
        offered = {feature for stage in self.stages for feature in stage.offers}
        return (
            *(limit for stage in self.stages for limit in stage.limits),
            *(
                Limit(frozenset({f}), f"no stage offers {f}")
                for f in ordered(SPECIALITIES - offered)
            ),
        )

    def limit_on(self, features: Features, device: Device) -> str | None:
        """Why the route can take no case that has these features, among others."""
        return next((lim.reason for lim in self.limits(device) if lim.features <= features), None)

    def refusal(self, features: Features, device: Device) -> str | None:
        """Why the route cannot take a case with exactly these features, if it cannot."""
        if lacking := self.needs - features:
            return f"it is only for cases with {', '.join(ordered(lacking))}"
        return self.limit_on(features, device)

    def scope(self, device: Device, required: Features, unwanted: Features) -> Scope:
        return Scope(
            required=required | self.needs,
            excluded=(
                *dict.fromkeys(limit.features for limit in self.limits(device)),
                *(frozenset({feature}) for feature in unwanted),
            ),
            switches=self.switches,
            costly=self.slowness >= COSTLY_SLOWNESS,
        )
