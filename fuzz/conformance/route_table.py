"""Writes docs/route-table.md from the stages' declarations: `make docs`."""

from collections.abc import Iterator

from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device, Stage
from seqfuzz.strategies.blocks.kinds import KINDS
from seqfuzz.strategies.features import CELLS, MISTAKES, RELATIONS, F, Feature, ordered
from seqfuzz.strategies.rules.table import IMPLIES, SPECIALITIES, closure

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


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _limits(stage: Stage) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for limit in stage.limits:
        reason = limit.reason + (f" (on a {limit.device})" if limit.device else "")
        by_reason.setdefault(reason, []).append(" + ".join(ordered(limit.features)))
    for reason, features in by_reason.items():
        yield _row([f"`{stage.name}`", ", ".join(sorted(features)), reason])


def page() -> str:
    lines = [
        "# Routes and features",
        "",
        "`make docs` generates this page from what each stage declares. An empty cell is a",
        "[feature](cases.md) that the route never draws.",
        "[Routes](routes.md) says what each one runs.",
    ]
    for title, features in _COLUMNS.items():
        lines += [
            "",
            f"## {title}",
            "",
            _row(["Route", *features]),
            _row(["---"] * (len(features) + 1)),
        ]
        lines += [_row([f"`{n}`", *(support(r, f) for f in features)]) for n, r in ROUTES.items()]
    stages = (stage for route in ROUTES.values() for stage in route.stages)
    rows = dict.fromkeys(row for stage in stages for row in _limits(stage))
    lines += [
        "",
        "## Limits",
        "",
        _row(["Stage", "Does not take", "Because"]),
        _row(["---"] * 3),
        *rows,
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
