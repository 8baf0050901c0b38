"""The page of routes: what each runs, and which features it takes."""

from collections.abc import Iterator

from seqfuzz.fuzz.manual.writing import page_of, table
from seqfuzz.oracles.backends.routes import BUILT_IN
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device, Stage
from seqfuzz.strategies.blocks.kinds import KINDS
from seqfuzz.strategies.features import CELLS, MISTAKES, RELATIONS, F, Feature, ordered
from seqfuzz.strategies.rules.table import IMPLIES, SPECIALITIES, closure

_EMPTY_CELLS = "An empty cell is a [feature](features.md) that the route never draws."
_COLUMNS = {
    "Models": (
        *(F.RNN, F.GRU, F.LSTM, F.MEMORY, F.LINEAR_LAYER, F.EMBEDDING, F.RESHAPING, F.STACKED),
        *(F.REVERSE, F.BIDIRECTIONAL, F.PROJECTION, F.PEEPHOLES, F.CLIP, F.ACTIVATIONS),
    ),
    "Other blocks": (
        *(kind.feature for kind in KINDS if kind.feature in SPECIALITIES),
        *(F.RMS_NORM, F.GROUPED_HEADS, F.WINDOW, F.BEAMS, F.GROW, F.SCAN, F.LOOP),
    ),
    "Data and types": (
        *(F.LENGTHS, F.MASK, F.EMPTY, F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.BATCH_FIRST, F.UNBATCHED),
        *(F.HALF, F.FLOAT64, F.INT8, F.DYNAMIC_INT8, F.AUTOCAST),
    ),
    "State and misuse": (
        F.INITIAL_STATE,
        F.STATEFUL,
        F.QUERY,
        F.SET,
        F.RESET,
        F.RESET_ALL,
        *MISTAKES,
    ),
    "Metamorphic oracles": RELATIONS,
}


def support(route: Route, feature: Feature) -> str:
    scope = route.scope(Device.CPU, frozenset(), frozenset())
    if not scope.allows(frozenset({feature})):
        return ""
    if feature in closure(route.needs):
        return "always"
    kinds = [
        f for f in Feature if feature in IMPLIES[f] and feature in (F.ACTIVATIONS, F.EMPTY, F.HALF)
    ]
    allowed = [any(scope.allows(frozenset({kind, cell})) for cell in CELLS) for kind in kinds]
    return "yes" if all(allowed) else "some" if any(allowed) else ""


def _limits(stage: Stage) -> Iterator[tuple[str, ...]]:
    by_reason: dict[str, list[str]] = {}
    for limit in stage.limits:
        reason = limit.reason + (f" (on a {limit.device})" if limit.device else "")
        by_reason.setdefault(reason, []).append(" + ".join(ordered(limit.features)))
    for reason, features in by_reason.items():
        yield f"`{stage.name}`", ", ".join(sorted(features)), reason


def _kernels() -> Iterator[list[str]]:
    for route in BUILT_IN:
        for kernels in () if route.converters else route.runtime.kernels:
            variables = ", ".join(
                f"`{name}={value}`" for name, value in kernels.environment.items()
            )
            yield [f"`{route.name}@{kernels.name}`", variables, ", ".join(kernels.versions)]


def page() -> str:
    parts = [
        "A route is named by its stages: a builder, any converters, and a runtime.",
        table(["Route", "What runs"], ([f"`{route.name}`", route.about] for route in BUILT_IN)),
        "## Other kernels",
        table(["Route", "Sets", "Needs"], _kernels()),
    ]
    for title, features in _COLUMNS.items():
        rows = ([f"`{route.name}`", *(support(route, f) for f in features)] for route in BUILT_IN)
        parts += [f"## {title}", _EMPTY_CELLS, table(["Route", *features], rows)]
    limits = (row for route in BUILT_IN for stage in route.stages for row in _limits(stage))
    parts += ["## Limits", table(["Stage", "Does not take", "Because"], dict.fromkeys(limits))]
    return page_of("Routes", "what each stage declares", *parts)
