"""Make the rest of a case consistent after one part of it was changed."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Shape, fit
from seqfuzz.strategies.blocks.feedforward import Linear, Normalisation, Residual
from seqfuzz.strategies.blocks.layers import Block, Recurrent, Weights, with_initial
from seqfuzz.strategies.blocks.mixers import Attention, Mixer
from seqfuzz.strategies.data.case import Case, Model, map_values
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse, Reset, Set, Step
from seqfuzz.strategies.data.traits import data_features
from seqfuzz.strategies.features import IMPLIES, OPTIONS, F, Features
from seqfuzz.strategies.rules.compatibility import GROUPS, lacks_basis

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
    while True:
        present = data_features(case) | options | _OPTION_GROUPS
        kept = frozenset(
            option
            for option in options
            if IMPLIES[option] <= present
            and not any(lacks_basis(feature, present) for feature in (option, *IMPLIES[option]))
        )
        if kept == options:
            return options
        options = kept


def _without_state(case: Case) -> Features:
    stateless = not any(block.initial for block in case.model.blocks)
    return frozenset({F.STATEFUL} if stateless else ())


def _refit_model(model: Model) -> Model:
    if model.embedding:
        model = attrs.evolve(model, input_shape=(*model.input_shape[:-1], 1))
    shapes, blocks = [model.input_shape], list[Block]()
    for block, following in itertools.zip_longest(model.blocks, model.blocks[1:]):
        span = following.span if isinstance(following, Residual) else 0
        if isinstance(block, Linear) and 0 < span <= len(shapes):
            width = shapes[-span][-1]  # It brings the width back to the shortcut's.
            block = attrs.evolve(block, weight=fit(block.weight, (width, shapes[-1][-1])))
        blocks.append(_refit_block(block, shapes[-1]))
        shapes.append(blocks[-1].output_shape(shapes[-1]))
    return attrs.evolve(model, blocks=tuple(blocks))


def _refit_block(block: Block, input_shape: Shape) -> Block:
    if isinstance(block, Linear):
        outputs = len(block.weight)
        offset = None if block.offset is None else fit(block.offset, (outputs,))
        return Linear(fit(block.weight, (outputs, input_shape[-1])), offset)
    if isinstance(block, Normalisation):
        return map_values(block, lambda _, values: fit(values, input_shape[-1:]))
    if isinstance(block, Mixer):
        wanted = block.weight_shapes(input_shape[-1])
        block = map_values(block, lambda name, v: fit(v, wanted[name]) if name in wanted else v)
    if isinstance(block, Recurrent):
        shapes = block.weight_shapes(input_shape[-1])

        def refit_weights(side: Weights) -> Weights:
            return map_values(side, lambda name, values: fit(values, shapes[name]))

        block = block.map_directions(refit_weights)
    return with_initial(
        block,
        {
            name: fit(given, shape)
            for name, shape in block.state_shapes(input_shape).items()
            if (given := block.initial[name]) is not None
        },
    )


def _refit_script(case: Case) -> Iterator[Step]:
    states = case.model.states
    for step in case.script:
        if isinstance(step, Infer):
            yield _refit_infer(case, step)
        elif isinstance(step, Misuse):
            if F.STATEFUL in case.options or step.mistake is not Mistake.WRONG_STATE_SHAPE:
                yield step
        elif F.STATEFUL not in case.options or (
            isinstance(step, Set | Reset) and step.state not in states
        ):
            continue
        elif isinstance(step, Set):
            yield Set(step.state, fit(step.value, states[step.state].shape_for(step.value)))
        else:
            yield step


def _refit_infer(case: Case, infer: Infer) -> Infer:
    free = case.free_axes if case.model.is_timed else ()
    shape = tuple(
        infer.x.shape[axis] if axis in free else size
        for axis, size in enumerate(case.model.input_shape)
    )
    x = fit(infer.x, shape)
    if embedding := case.model.embedding:
        x = np.floor(abs(x)) % len(embedding.table)
    cached = any(isinstance(mixer, Attention) for mixer in case.model.mixers)
    if infer.beams is not None and cached and F.STATEFUL in case.options:
        return Infer(x, beams=fit(infer.beams, shape[1:2]) % max(1, shape[1]))
    if not case.model.layers:
        return Infer(x)
    lengths = (case.infers[0] if F.CONSTANT_LENGTHS in case.options else infer).lengths
    return Infer(
        x,
        None if lengths is None else np.minimum(fit(lengths, shape[1:2]), shape[0]),
        None if infer.mask is None else fit(infer.mask, shape[:2]),
    )
