"""The strategies for a model's inputs and scripts."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import EITHER, Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, Shape, fit
from seqfuzz.strategies.blocks.protocol.chain import PAST_LENGTHS
from seqfuzz.strategies.data.case import BATCH, TIME, Model
from seqfuzz.strategies.data.held import Held
from seqfuzz.strategies.data.script import (
    Infer,
    Mistake,
    Misuse,
    Query,
    Reset,
    ResetAll,
    Set,
    Step,
    Trim,
)
from seqfuzz.strategies.data.traits import MANY_FROM
from seqfuzz.strategies.drawing.models import BATCH_SIZES
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import MISTAKES, F, Feature
from seqfuzz.strategies.filling import ANY_VALUES, Filler, Values

# Time steps of blocks in one script. An eager framework spends a millisecond or two on each.
MAX_WORK = 200
LARGE_STEP = 128  # Elements.
TRIMS = (1, 1, 2, 3, 5, 33)
_OF_CACHES = frozenset({F.TRIM, F.NEW_BATCH, F.FORKED})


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
    attention_mask: Given[bool] = False,
    left_padding: Given[bool] = False,
    right_padding: Given[bool] = False,
    idle_row: Given[bool] = False,
    values: Given[Values] = ANY_VALUES,
) -> Infer:
    """Inferences on the model, by default of its own sizes. The flags are features.

    Those from `ragged` to `holes` count with `lengths` or a `mask`, `reordered` with `beams`, and
    the last three with an `attention_mask`.
    """
    shape = list(model.input_shape)
    for axis, size in ((TIME, draw(time)), (BATCH, draw(batch))):
        if size is not None:
            require(model.is_timed, "time and batch need a block that tells them apart")
            shape[axis] = size
    fill = draw(values).filler(model.dtype)
    random, x = fill.random, _input(model, tuple(shape), fill)
    rows = tokens = None
    if draw(beams):
        rows = np.arange(float(shape[BATCH]))
        if len(rows) > 1 and draw(reordered):
            moved = random.choice(rows, len(rows), replace=draw.chance(0.6))
            rows = np.roll(rows, 1) if (moved == rows).all() else moved
    if draw(attention_mask):
        tokens = _tokens(random, x.shape[:2], draw(left_padding), draw(right_padding))
        tokens[:, random.integers(shape[BATCH])] *= not draw(idle_row)
    if rows is not None or tokens is not None:
        return Infer(x, beams=rows, attention_mask=tokens)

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


def _input(model: Model, shape: Shape, fill: Filler) -> Array:
    if model.vocabulary:
        return np.asarray(fill.random.integers(model.vocabulary, size=shape) * 1.0)
    return fill.inputs(shape)


def _tokens(random: np.random.Generator, shape: Shape, left: bool, right: bool) -> Array:
    """Each row has a token. If there is room, some row has padding on each side that is wanted."""
    (time, rows), tokens = shape, np.ones(shape)
    for order in [1] * left + [-1] * right:
        spare = tokens.sum(axis=TIME).astype(int) - 1
        counts = random.integers(0, spare + 1) * (random.random(rows) < 0.7)
        certain = (spare + random.random(rows)).argmax()
        counts[certain] = max(counts[certain], min(1, spare[certain]))
        tokens[::order] *= np.arange(time)[:, None] >= counts
    return tokens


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
    trim: Given[bool] = False,
    new_batch: Given[bool] = False,
    forked: Given[bool] = False,
    mistakes: Given[Sequence[Mistake | str]] = (),
    values: Given[Values] = ANY_VALUES,
) -> tuple[Step, ...]:
    """Scripts of about `length` steps, with each kind of step that is on. They end by inferring.

    The `first` inference is by default any of `inputs(model)`, and the `later` ones are like it.
    `new_batch` and `forked` change the batch size, after a reset and by beams.
    """
    numbers, several, count = draw(values), draw(several_infers), draw(length)
    first = inputs(model, values=numbers) if first is None else first
    flags = {F.QUERY: query, F.SET: set, F.RESET: reset, F.RESET_ALL: reset_all}
    flags |= {F.TRIM: trim, F.NEW_BATCH: new_batch, F.FORKED: forked}
    on = [kind for kind, flag in flags.items() if draw(flag)]
    require(model.states or not on, "a model without state has none to query, set or reset")
    require(model.caches or _OF_CACHES.isdisjoint(on), "only a cache can be trimmed or rebatched")
    certain = [*on, *[F.SEVERAL_INFERS] * bool(several)]
    decodes = count > MANY_FROM and several is not False  # It is seldom interrupted.
    choices = [F.SEVERAL_INFERS] * (40 if decodes else 2) * (several is not False) + on
    kinds = [draw.one_of(choices) for _ in range(count - 1 - len(certain)) if choices]
    # An inference comes last, so the steps after a mistake show whether it changed the session.
    for kind in (*certain, *map(Feature, draw(mistakes))):
        kinds.insert(draw.one_of(range(len(kinds) + 1)), kind)
    # Most scripts read the state after every step. The rest must exist too, because a read can
    # make a runtime catch up on a set or reset that it had put off.
    watched = F.QUERY in on and draw.chance(0.7)

    script = _Script(draw, Held(model), numbers, first, first if later is None else later)
    most = count if decodes else _most_infers(model)
    for left, kind in zip(range(len(kinds), -1, -1), [*kinds, F.SEVERAL_INFERS], strict=True):
        if kind is F.SEVERAL_INFERS and script.infers >= most - 1 and left:
            continue
        if kind is not F.QUERY:
            script.take(kind)
        script.steps += [Query()] * (watched or kind is F.QUERY)
    return tuple(script.steps)


@attrs.define
class _Script:
    """A script so far. A step that needs a filled cache gets the inferences that fill it."""

    draw: Draw
    held: Held
    values: Values
    first: Given[Infer]
    later: Given[Infer]
    steps: list[Step] = attrs.field(factory=list)
    infers: int = 0
    rows: int | None = None  # The batch size, once it has changed.

    def take(self, kind: Feature) -> None:
        if kind is F.SEVERAL_INFERS:
            self._infer()
        elif kind is F.TRIM:
            while not self.held.most_trimmed:
                self._infer()
            self._add(Trim(min(self.draw.one_of(TRIMS), self.held.most_trimmed)))
        elif kind in _OF_CACHES:
            if self.held.rows is None:
                self._infer()
            self.rows = self.draw.one_of([n for n in BATCH_SIZES if n != self.held.rows])
            if kind is F.NEW_BATCH:
                self._add(ResetAll())
            self._infer()
        else:
            self._add(_step(self.draw, self.held.model, kind, self.values))

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        self.held = self.held.after(step) if self.held.model.caches else self.held

    def _infer(self) -> None:
        infer = self.draw(self.later if self.infers else self.first)
        self._add(infer if self.rows is None else self._with_rows(infer, self.rows))
        self.infers += 1

    def _with_rows(self, infer: Infer, rows: int) -> Infer:
        model, beams, tokens = self.held.model, infer.beams, infer.attention_mask
        fill, shape = self.values.filler(model.dtype), (len(infer.x), rows, infer.x.shape[-1])
        if beams is not None:
            moves = self.held.rows not in (None, rows) or (beams != np.arange(len(beams))).any()
            drawn = fill.random.integers(self.held.rows or rows, size=rows)
            beams = (drawn if moves else np.arange(rows)) * 1.0
        tokens = None if tokens is None else fit(tokens, shape[:2])
        return Infer(_input(model, shape, fill), beams=beams, attention_mask=tokens)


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
