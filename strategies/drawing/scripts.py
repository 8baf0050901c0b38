"""Drawing a script for a model."""

import math
from collections.abc import Iterator

import numpy as np

from seqfuzz.strategies.blocks.layers import grows
from seqfuzz.strategies.data.case import BATCH, TIME, Case
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse, Query, Reset, ResetAll, Set, Step
from seqfuzz.strategies.drawing.mixing_blocks import PAST_LENGTHS
from seqfuzz.strategies.drawing.models import BATCH_SIZES, TIME_SIZES
from seqfuzz.strategies.drawing.swarm import Swarm
from seqfuzz.strategies.drawing.tensors import Values
from seqfuzz.strategies.features import MISTAKES, F

# Cell evaluations in one script. An eager framework spends a millisecond or two on each.
MAX_WORK = 256
LARGE_STEP = 128  # Elements.
COSTLY_INFERS = (4, 6, 8, 12)

_STEP_ODDS = {F.QUERY: 0.8, F.SET: 0.5, F.RESET: 0.4, F.RESET_ALL: 0.4}


def draw_script(swarm: Swarm, values: Values, case: Case) -> Iterator[Step]:
    """Yield the steps for `case`, whose own script is still empty."""
    model = case.model
    work = model.input_shape[TIME] * (
        len(model.mixers) + sum(len(layer.directions) for layer in model.layers)
    )
    # Judging costs as much as the largest tensor holds, once that is large.
    widest = max(math.prod(block.output_shape(shape)[1:]) for _, block, shape in model.walk())
    work *= max(1, widest // LARGE_STEP)
    infers_left = max(COSTLY_INFERS[0] if swarm.costly else 2, MAX_WORK // max(1, work))
    infers_left = infers_left if swarm.allows(F.SEVERAL_INFERS) else 1
    varying = bool(case.free_axes) and swarm.wants(F.VARYING_SHAPES, 0.7)
    kinds, length = (
        [F.SEVERAL_INFERS] * 2,
        swarm.one_of(COSTLY_INFERS if swarm.costly else (1, 1, 2, 3, 4)),
    )
    if F.STATEFUL in case.options and model.states:
        kinds += [kind for kind, odds in _STEP_ODDS.items() if swarm.wants(kind, odds)]
        length = swarm.one_of((2, 3, 4, 5, 6, 9, 12, 20, 28))
    # Most scripts read the state after every step. The rest must exist too, because a read can
    # make a runtime catch up on a set or reset that it had put off.
    watched = F.QUERY in kinds and swarm.chance(0.7)
    drawn = [*(swarm.one_of(kinds) for _ in range(length - 1)), F.SEVERAL_INFERS]
    drawn[-1:-1] = [kind for kind in kinds[1:] if kind in swarm.required]
    # Never last: the steps after a misuse show whether it left the session as it was.
    for mistake in (mistake for mistake in MISTAKES if mistake in swarm.chosen):
        drawn.insert(swarm.one_of(range(len(drawn))), mistake)
    if F.VARYING_SHAPES in swarm.required:
        drawn.append(F.SEVERAL_INFERS)
    states = list(model.states.values())
    first = True
    for kind in drawn:
        if kind is F.SET:
            state = swarm.one_of(states)
            past = (swarm.one_of(PAST_LENGTHS),) if grows(state.block) else ()
            yield Set(state.name, values.state((*past, *state.shape[len(past) :])))
        elif kind is F.RESET:
            yield Reset(swarm.one_of(states).name)
        elif kind is F.RESET_ALL:
            yield ResetAll()
        elif kind in MISTAKES:
            yield Misuse(Mistake(kind))
        elif kind is F.SEVERAL_INFERS and infers_left:
            yield _infer(swarm, values, case, reshaped=varying and not first)
            infers_left, first = infers_left - 1, False
        elif kind is not F.QUERY:
            continue
        if watched or kind is F.QUERY:
            yield Query()


def _infer(swarm: Swarm, values: Values, case: Case, reshaped: bool) -> Infer:
    shape = list(case.model.input_shape)
    for axis in case.free_axes if reshaped else ():
        shape[axis] = swarm.one_of(TIME_SIZES if axis == TIME else BATCH_SIZES)
    if reshaped and case.model.mixers and TIME in case.free_axes and swarm.chance(0.5):
        shape[TIME] = 1  # Decoding one step has kernels of its own.
    x = values.inputs(tuple(shape))
    if embedding := case.model.embedding:
        x = values.random.integers(len(embedding.table), size=shape).astype(float)
    if F.BEAMS in swarm.chosen:
        rows = np.arange(float(shape[BATCH]))
        if swarm.wants(F.REORDERED, 0.85) and swarm.chance(0.7):
            rows = values.random.choice(rows, len(rows), replace=swarm.chance(0.6))
        return Infer(x, beams=rows)
    if F.PADDING not in swarm.chosen:
        return Infer(x)
    time, batch = shape[TIME], shape[BATCH]
    lengths = np.full(batch, float(time))
    if swarm.allows(F.RAGGED) and time > 0 and swarm.chance(0.9):
        shortest = 0 if swarm.wants(F.ZERO_LENGTH, 0.15) else 1
        spare = 1 if F.ALL_SHORT in swarm.required else swarm.one_of((0, 0, 1))
        longest = max(shortest, time - spare)
        lengths = values.random.integers(shortest, longest + 1, batch).astype(float)
        if batch and not swarm.allows(F.ALL_SHORT):
            lengths[swarm.one_of(range(batch))] = time
    if F.LENGTHS in swarm.chosen:
        return Infer(x, lengths=lengths)
    mask = Infer(x, lengths).valid
    if swarm.wants(F.HOLES, 0.6):
        mask = mask[::-1] if swarm.chance(0.4) else values.random.permuted(mask, axis=TIME)
    return Infer(x, mask=mask.astype(float))
