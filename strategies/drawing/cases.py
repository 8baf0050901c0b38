"""The strategy for cases."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from seqfuzz.strategies.arguments import EITHER, Draw, Given, checked, strategy
from seqfuzz.strategies.blocks.protocol.block import present
from seqfuzz.strategies.data.case import BATCH, TIME, Case, Model
from seqfuzz.strategies.data.refit import applicable_options, refit_to_model
from seqfuzz.strategies.data.script import Step
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import validate
from seqfuzz.strategies.drawing.models import BATCH_SIZES, TIME_SIZES, models
from seqfuzz.strategies.drawing.scripts import inputs, scripts
from seqfuzz.strategies.features import F, Features, ordered
from seqfuzz.strategies.rules.table import OPTIONS

_ANY_MODEL = models()
_BY_NAME = {option.value: option for option in ordered(OPTIONS)}


def _cases(
    draw: Draw,
    /,
    model: Given[Model] = _ANY_MODEL,
    script: Callable[[Model], Any] | Sequence[Step] | None = None,
    **options: Given[bool],
) -> Case:
    """Cases of the model. `script` is a list of steps, or gives a model's strategy for scripts.

    Each other keyword is an option, such as `stateful` or `batch_first`. One that is drawn counts
    where the case can have it. Without a script, inferences vary on each dynamic axis, and a
    stateful case also queries, sets and resets.
    """
    drawn = draw(model)
    wanted = {_BY_NAME[name]: draw(flag) for name, flag in options.items()}
    on = frozenset(present(wanted))
    if script is None:
        script = functools.partial(_usual_scripts, options=on)
    steps = checked(draw(script(drawn)) if callable(script) else script, Sequence[Step], "script")
    case = Case(drawn, steps, on)
    if F.STATEFUL not in wanted and F.STATEFUL in features_of(case):
        case = attrs.evolve(case, options=on | {F.STATEFUL})
    insisted = frozenset(_BY_NAME[name] for name, flag in options.items() if flag is True)
    case = attrs.evolve(case, options=applicable_options(case) | insisted)
    if F.CONSTANT_LENGTHS in case.options:
        case = attrs.evolve(case, script=refit_to_model(case).script)
    validate(case)
    return case


cases = strategy(_cases, keywords=_BY_NAME)


def _usual_scripts(model: Model, options: Features) -> SearchStrategy[tuple[Step, ...]]:
    free = Case(model, (), options).free_axes if model.is_timed else ()
    time = st.sampled_from(TIME_SIZES) if TIME in free else None
    later = inputs(model, time=time, batch=st.sampled_from(BATCH_SIZES) if BATCH in free else None)
    if F.STATEFUL not in options:
        return scripts(model, later=later)
    flags = {"query": EITHER, "set": EITHER, "reset": EITHER, "reset_all": EITHER}
    return scripts(model, length=st.integers(1, 12), later=later, **flags)  # type: ignore[arg-type]
