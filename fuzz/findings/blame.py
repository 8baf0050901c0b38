"""Blame a stage, by running the case on routes that have some of the same stages."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong

# Runs the case on a route. None means that the route cannot tell.
Ask = Callable[[Route], Outcome | None]


@attrs.frozen
class Blame:
    stage: str
    via: str = ""  # The converter on whose output alone the runtime fails.


def blame(route: Route, ours: Outcome, others: Sequence[Route], ask: Ask) -> Blame:
    """Find the stage to report the failure to. Only the routes that matter are asked."""

    def answers(routes: Iterable[Route]) -> Iterator[Outcome]:
        return filter(None, (ask(other) for other in routes if other != route))

    others = [other for other in others if not other.gpu_only]
    builder, runtime = route.builder.stage.name, route.runtime.wraps or route.runtime.stage.name
    plain = [other for other in others if not other.converters]
    # The framework that built the model fails by itself. What it cannot run, nothing can convert.
    for own in answers(other for other in plain if other.name == builder):
        unconverted = ours.step is None and ours.verdict is own.verdict is Verdict.ERROR
        if unconverted or alike(ours, own):
            return Blame(builder)
    # The runtime fails on the same model, written without the converter or the wrapper.
    if route.converters or route.runtime.wraps:
        direct = (other for other in plain if other.runtime.stage.name == runtime)
        if any(alike(ours, outcome) for outcome in answers(direct)):
            return Blame(runtime)
    if ours.during:
        return Blame(ours.during)
    if not route.converters:
        return Blame(route.runtime.stage.name)
    # Another runtime gets the converter's output right.
    chain, converter = (route.builder, route.converters), route.converters[-1]
    siblings = (other for other in others if (other.builder, other.converters) == chain)
    verdicts = {outcome.verdict for outcome in answers(siblings)} - {Verdict.UNSUPPORTED}
    # With no second opinion, a runtime that took the model and then gave up is at fault.
    gave_up = ours.step is not None and ours.verdict is not Verdict.MISMATCH and runtime != builder
    if converter.part_of_runtime or Verdict.AGREE in verdicts or (gave_up and not verdicts):
        return Blame(runtime, via=converter.stage.name)
    return Blame(converter.stage.name)


def blame_on_gpu(route: Route, ours: Outcome, others: Sequence[Route], ask: Ask) -> Blame:
    """The CPU runs the same model rightly, so it is the runtime. An error's words say the rest."""
    runtime = route.runtime.stage.name
    if not route.converters or ours.verdict is Verdict.ERROR:
        return Blame(runtime)
    direct = (r for r in others if not r.converters and r.runtime.stage.name == runtime)
    if any(alike(ours, outcome) for outcome in filter(None, map(ask, direct))):
        return Blame(runtime)
    return Blame(runtime, via=route.converters[-1].stage.name)


def alike(ours: Outcome, theirs: Outcome) -> bool:
    """Two stages can each have a bug in one corner, so only the same wrong answer counts."""
    if Symptom.of(ours) != Symptom.of(theirs):
        return False
    if ours.wrong is not Wrong.VALUES:
        return True
    if ours.actual is None or theirs.actual is None or ours.budget is None:
        return False
    if (ours.step, ours.actual.size) != (theirs.step, theirs.actual.size):
        return False
    # Sorted, because routes lay the same tensor out in different ways.
    found, other = np.sort(ours.actual, axis=None), np.sort(theirs.actual, axis=None)
    return bool(np.isclose(other, found, 1e-3, ours.budget.max(), equal_nan=True).all())
