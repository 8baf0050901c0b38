"""Make the rest of a case consistent after one part of it was changed."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.strategies.arrays import fit
from seqfuzz.strategies.blocks.protocol.block import Block, Feedforward
from seqfuzz.strategies.data.case import BATCH, TIME, Case, Model, map_values
from seqfuzz.strategies.data.held import Held
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse, Reset, Set, Step, Trim
from seqfuzz.strategies.data.traits import data_features
from seqfuzz.strategies.features import F, Features
from seqfuzz.strategies.rules.table import GROUPS, IMPLIES, OPTIONS, lacks_basis

_OPTION_GROUPS = frozenset(group for group, kinds in GROUPS.items() if OPTIONS.issuperset(kinds))


def refit(case: Case) -> Case:
    """Crop or repeat arrays to the shapes now required, and drop what no longer applies."""
    case = refit_to_model(attrs.evolve(case, model=_refit_model(case.model)))
    return map_values(case, lambda _, values: case.model.dtype.round(values))


def refit_to_model(case: Case) -> Case:
    """The part for the script and the options, where the model is sound already."""
    case = attrs.evolve(case, options=case.options - _without_state(case))
    case = attrs.evolve(case, script=tuple(_refit_script(case)))
    if case.infers and case.model.input_shape not in {infer.x.shape for infer in case.infers}:
        model = attrs.evolve(case.model, input_shape=case.infers[0].x.shape)
        case = attrs.evolve(case, model=model)
    options = applicable_options(case)
    return case if options == case.options else attrs.evolve(case, options=options)


def applicable_options(case: Case) -> Features:
    """The case's options, less those that have nothing to act on."""
    options = case.options - _without_state(case)
    while options:
        present = data_features(case) | options | _OPTION_GROUPS
        kept = frozenset(
            option
            for option in options
            if IMPLIES[option] <= present
            and not any(lacks_basis(feature, present) for feature in (option, *IMPLIES[option]))
        )
        if kept == options:
            break
        options = kept
    return options


def _without_state(case: Case) -> Features:
    stateless = not any(block.initial for block in case.model.blocks)
    return frozenset({F.STATEFUL} if stateless else ())


def _refit_model(model: Model) -> Model:
    if model.vocabulary:
        model = attrs.evolve(model, input_shape=(*model.input_shape[:-1], 1))
    shapes, blocks = [model.input_shape], list[Block]()
    for block, following in itertools.zip_longest(model.blocks, model.blocks[1:]):
        span = following.shortcut if following else 0
        if isinstance(block, Feedforward) and 0 < span <= len(shapes):
            # It brings the width back to the shortcut's.
            block = block.resized(**dict.fromkeys(block.widths, shapes[-span][-1]))
        blocks.append(block.fitted(shapes[-1]))
        shapes.append(blocks[-1].output_shape(shapes[-1]))
    return attrs.evolve(model, blocks=tuple(blocks))


def _refit_script(case: Case) -> Iterator[Step]:
    held = Held(case.model)
    for step in case.script:
        if (fitted := _refit_step(case, step, held)) is not None:
            yield fitted
            held = held.after(fitted) if case.model.caches and F.STATEFUL in case.options else held


def _refit_step(case: Case, step: Step, held: Held) -> Step | None:
    states, stateful = case.model.states, F.STATEFUL in case.options
    if isinstance(step, Infer):
        return _refit_infer(case, step, held)
    if isinstance(step, Misuse):
        return step if stateful or step.mistake is not Mistake.WRONG_STATE_SHAPE else None
    if not stateful or (isinstance(step, Set | Reset) and step.state not in states):
        return None
    if isinstance(step, Set):
        return Set(step.state, fit(step.value, states[step.state].shape_for(step.value)))
    if isinstance(step, Trim):
        return Trim(min(step.count, held.most_trimmed)) if held.most_trimmed else None
    return step


def _refit_infer(case: Case, infer: Infer, held: Held) -> Infer:
    model = case.model
    free = (*case.free_axes, *[BATCH] * case.may_change_batch) if model.is_timed else ()
    shape = tuple(
        infer.x.shape[axis] if axis in free else size for axis, size in enumerate(model.input_shape)
    )
    if held.rows is not None and infer.beams is None:
        shape = (shape[TIME], held.rows, *shape[2:])
    x = fit(infer.x, shape)
    if model.vocabulary:
        x = np.floor(abs(x)) % model.vocabulary
    if model.caches:
        beams, tokens = infer.beams if F.STATEFUL in case.options else None, infer.attention_mask
        return Infer(
            x,
            beams=None if beams is None else fit(beams, shape[1:2]) % (held.rows or shape[1] or 1),
            attention_mask=None if tokens is None else fit(tokens, shape[:2]),
        )
    if not model.takes_padding:
        return Infer(x)
    lengths = (case.infers[0] if F.CONSTANT_LENGTHS in case.options else infer).lengths
    return Infer(
        x,
        None if lengths is None else np.minimum(fit(lengths, shape[1:2]), shape[0]),
        None if infer.mask is None else fit(infer.mask, shape[:2]),
    )
