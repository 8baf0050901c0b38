"""The example inputs from which a converter traces a model."""

import attrs
import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, mapping
from seqfuzz.strategies.data.case import BATCH, TIME
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F

EXAMPLE_PAST = 6
_DYNAMIC = {F.DYNAMIC_TIME: (TIME, "time"), F.DYNAMIC_BATCH: (BATCH, "batch")}


def write_example(builder: Builder) -> str:
    """Code that binds `example`. On a dynamic axis, its size is not that of the model's input.

    That also keeps it above 1, a size that torch.export takes for static.
    """
    grown = [axis for option, (axis, _) in _DYNAMIC.items() if builder.has(option)]
    return f"example = {mapping(builder.named('{}_example', _inputs(builder, grown)))}"


def dynamic_axes(builder: Builder) -> dict[str, dict[int, str]]:
    """For each input, in order, the names of its dynamic axes by position."""
    plain = _inputs(builder, [])
    found: dict[str, dict[int, str]] = {name: {} for name in plain}
    for axis, label in (named for option, named in _DYNAMIC.items() if builder.has(option)):
        for name, values in _inputs(builder, [axis]).items():
            differing = np.flatnonzero(np.subtract(values.shape, plain[name].shape))
            found[name] |= dict.fromkeys(differing.tolist(), label)
    if builder.carried and F.FORKED in features_of(builder.case):
        found |= {name: {0: "rows"} for name in builder.all_initial}  # Those before the beams.
    # A carried cache is longer in each inference, and each block's may have its own length.
    for state in builder.case.model.states.values():
        for name in builder.initial(state) if builder.carried else ():
            if (growing := builder.growing_axis(state, name)) is not None:
                found[name][growing] = f"past{state.name[1:]}"
    return found


def _inputs(builder: Builder, grown: list[int]) -> Tensors:
    """Every input of the model, one longer on the axes in `grown`."""
    case = builder.case
    shape = tuple(size + (axis in grown) for axis, size in enumerate(case.model.input_shape))
    infer = Infer(np.zeros(shape))
    if any(step.lengths is not None for step in case.infers):
        infer = Infer(infer.x, lengths=np.full(shape[BATCH], shape[TIME]))
    if builder.takes_beams:
        infer = Infer(infer.x, beams=np.arange(shape[BATCH]))
    if case.has_attention_mask:
        infer = attrs.evolve(infer, attention_mask=np.ones(shape[:2]))
    inputs = builder.feeds(infer)
    if builder.carried or builder.fed:
        for state in attrs.evolve(case.model, input_shape=shape).states.values():
            own = case.model.states[state.name]
            grows = builder.carried and builder.growing_axis(own, "") is not None
            held = state.shape_for(np.zeros(EXAMPLE_PAST)) if grows else state.shape
            inputs |= builder.state_values(state.name, np.zeros(held))
    return inputs
