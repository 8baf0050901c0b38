"""The strategies for a model's inputs and scripts."""

import math
from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import EITHER, Draw, Given, strategy
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.protocol.chain import PAST_LENGTHS
from seqfuzz.strategies.data.case import BATCH, TIME, Model
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse, Query, Reset, ResetAll, Set, Step
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import MISTAKES, F, Feature
from seqfuzz.strategies.filling import ANY_VALUES, Values

# Time steps of blocks in one script. An eager framework spends a millisecond or two on each.
MAX_WORK = 200
LARGE_STEP = 128  # Elements.


@strategy
def inputs(
    draw: Draw,
    model: Model,
    *,
    time: Given[int | None] = None,
    batch: Given[int | None] = None,
    lengths: Given[bool] = False,
    mask: Given[bool] = False,
    ragged: Given[bool] = True,
    zero_length: Given[bool] = False,
    all_short: Given[bool] = EITHER,
    holes: Given[bool] = False,
    beams: Given[bool] = False,
    reordered: Given[bool] = True,
    values: Given[Values] = ANY_VALUES,
) -> Infer:
    """Inferences on the model, by default of its own sizes. The flags are features.

    Those from `ragged` to `holes` count with `lengths` or a `mask`, and `reordered` with `beams`.
    """
    shape = list(model.input_shape)
    for axis, size in ((TIME, draw(time)), (BATCH, draw(batch))):
        if size is not None:
            require(model.is_timed, "time and batch need a block that tells them apart")
            shape[axis] = size
    fill = draw(values).filler(model.dtype)
    random = fill.random
    x = (
        random.integers(model.vocabulary, size=shape) * 1.0
        if model.vocabulary
        else fill.inputs(tuple(shape))
    )
    if draw(beams):
        rows = np.arange(float(shape[BATCH]))
        if len(rows) > 1 and draw(reordered):
            moved = random.choice(rows, len(rows), replace=draw.chance(0.6))
            rows = np.roll(rows, 1) if (moved == rows).all() else moved
        return Infer(x, beams=rows)
    has_lengths, has_mask = draw(lengths), draw(mask)
    require(not (has_lengths and has_mask), "an inference has lengths or a mask, and not both")
    if not (has_lengths or has_mask):
        return Infer(x)
    require(model.takes_padding, "padding needs a recurrent layer")
    counts = np.full(shape[BATCH], float(shape[TIME]))
    if bool(counts.any()) and draw(ragged):
        counts = _ragged(random, shape[TIME], shape[BATCH], draw(zero_length), draw(all_short))
    if has_lengths:
        return Infer(x, lengths=counts)
    valid = Infer(x, counts).valid
    if draw(holes):
        scattered = random.permuted(valid, axis=TIME)
        valid = scattered if draw.chance(0.6) and (scattered != valid).any() else valid[::-1]
    return Infer(x, mask=valid.astype(float))


def _ragged(
    random: np.random.Generator, time: int, rows: int, has_empty: bool, all_short: bool
) -> Array:
    shortest = 0 if has_empty else 1
    short = max(shortest, time - 1)
    counts = random.integers(shortest, (short if all_short else time) + 1, rows)
    certain = (
        [time] * (not all_short) + [0] * has_empty + [random.integers(min(1, short), short + 1)]
    )
    counts[random.permutation(rows)[: len(certain)]] = certain[:rows]
    return counts.astype(float)


@strategy
def scripts(
    draw: Draw,
    model: Model,
    *,
    length: Given[int] = st.integers(1, 4),
    first: Given[Infer] | None = None,
    later: Given[Infer] | None = None,
    several_infers: Given[bool | None] = None,
    query: Given[bool] = False,
    set: Given[bool] = False,
    reset: Given[bool] = False,
    reset_all: Given[bool] = False,
    mistakes: Given[Sequence[Mistake | str]] = (),
    values: Given[Values] = ANY_VALUES,
) -> tuple[Step, ...]:
    """Scripts of about `length` steps, with each kind of step that is on. They end by inferring.

    The `first` inference is by default any of `inputs(model)`, and the `later` ones are like it.
    """
    numbers, several = draw(values), draw(several_infers)
    first = inputs(model, values=numbers) if first is None else first
    flags = {F.QUERY: query, F.SET: set, F.RESET: reset, F.RESET_ALL: reset_all}
    on = [kind for kind, flag in flags.items() if draw(flag)]
    require(model.states or not on, "a model without state has none to query, set or reset")
    certain = [*on, *[F.SEVERAL_INFERS] * bool(several)]
    choices = [F.SEVERAL_INFERS] * 2 * (several is not False) + on
    kinds = [draw.one_of(choices) for _ in range(draw(length) - 1 - len(certain)) if choices]
    # An inference comes last, so the steps after a mistake show whether it changed the session.
    for kind in (*certain, *map(Feature, draw(mistakes))):
        kinds.insert(draw.one_of(range(len(kinds) + 1)), kind)
    # Most scripts read the state after every step. The rest must exist too, because a read can
    # make a runtime catch up on a set or reset that it had put off.
    watched = F.QUERY in on and draw.chance(0.7)
    steps: list[Step] = []
    infers, most = 0, _most_infers(model)
    for left, kind in zip(range(len(kinds), -1, -1), [*kinds, F.SEVERAL_INFERS], strict=True):
        if kind is F.SEVERAL_INFERS and (infers < most - 1 or not left):
            steps.append(draw(later if infers and later is not None else first))
            infers += 1
        elif kind is F.SEVERAL_INFERS:
            continue
        elif kind is not F.QUERY:
            steps.append(_step(draw, model, kind, numbers))
        steps += [Query()] * (watched or kind is F.QUERY)
    return tuple(steps)


def _step(draw: Draw, model: Model, kind: Feature, values: Values) -> Step:
    if kind in MISTAKES:
        return Misuse(Mistake(kind))
    if kind is F.RESET_ALL:
        return ResetAll()
    state = draw.one_of(list(model.states.values()))
    if kind is F.RESET:
        return Reset(state.name)
    past = (draw.one_of(PAST_LENGTHS),) if state.block.grows else ()
    return Set(state.name, values.filler(model.dtype).state(past + state.shape[len(past) :]))


def _most_infers(model: Model) -> int:
    work = model.input_shape[TIME] * sum(block.is_timed for block in model.blocks)
    # Judging costs as much as the largest tensor holds, once that is large.
    widest = max(math.prod(block.output_shape(shape)[1:]) for _, block, shape in model.walk())
    return max(3, MAX_WORK // max(1, work * max(1, widest // LARGE_STEP)))
