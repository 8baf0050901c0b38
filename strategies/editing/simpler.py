"""Ways to make a case simpler, and the measure of simple."""

import itertools
from collections.abc import Callable, Collection, Iterator

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.data.case import BATCH, TIME, Case, flat_values, map_values, values_of
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.script import Infer, Set, Trim
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import F, ordered
from seqfuzz.strategies.rules.table import PLAINEST, SWITCHES

Pass = Callable[[Case], Iterator[Case]]

# These come and go as arrays are cropped, so they count for less than any size.
_OF_VALUES = frozenset({F.LARGE_VALUES, F.PRUNED})
_GRIDS = (1, 8, 128)


def complexity(case: Case) -> tuple[int, ...]:
    """Shrinking only ever lowers this, so it ends."""
    arrays, flat = values_of(case), flat_values(case)
    unusual = sum(block.oddity for block in case.model.blocks)
    unusual += len(list(_plainer_quantisations(case))) + len(case.settings)
    unusual += sum(step.count for step in case.script if isinstance(step, Trim))
    return (
        # A bug that needs an empty axis gets a broad name, so one that can do without it should.
        len(features_of(case) - PLAINEST - _OF_VALUES) + 5 * (F.EMPTY in features_of(case)),
        len(case.model.blocks),
        len(case.script),
        sum(int(np.prod(np.maximum(values.shape, 1))) for values in arrays),
        sum(case.model.input_shape) + len(case.model.input_shape) + unusual,
        len(features_of(case) & _OF_VALUES),
        sum(int((flat * grid % 1 != 0).sum()) for grid in _GRIDS),
        int(((flat != 0) & (flat != 1)).sum()),
    )


def _plainer_quantisations(case: Case) -> Iterator[Quantisation]:
    """The case's quantisation, with one parameter at a time back at its default."""
    if given := case.model.quantisation:
        for name, default in attrs.asdict(Quantisation(), recurse=False).items():
            if getattr(given, name) != default:
                yield attrs.evolve(given, **{name: default})


def fewer_steps(case: Case) -> Iterator[Case]:
    script, run = case.script, len(case.script) - 1
    while run > 0:
        for start in range(0, len(script), run):
            yield edits.with_script(case, script[:start] + script[start + run :])
        run = run // 2 if run != 3 else 2


def fewer_blocks(case: Case) -> Iterator[Case]:
    """One block alone, or all but one. A move and its inverse can only go together."""
    indices = range(len(case.model.blocks))
    counts = {1, len(indices) - 1, len(indices) - 2 * (F.RESHAPING in features_of(case))}
    for count in sorted(count for count in counts if 0 < count < len(indices)):
        for kept in itertools.combinations(indices, count):
            yield edits.keep_blocks(case, kept)
    # All that the first block may add is that the next one's input is not contiguous.
    if len(indices) > 1:
        width = case.model.blocks[0].output_shape(case.model.input_shape)[-1]
        last_axis = len(case.model.input_shape) - 1
        rest = edits.map_axis(edits.keep_blocks(case, indices[1:]), last_axis, lambda _: width)
        yield edits.with_options(rest, rest.options | {F.STRIDED_INPUT})


def fewer_features(case: Case) -> Iterator[Case]:
    yield edits.with_options(case, case.options - SWITCHES)
    for feature in ordered(features_of(case) - PLAINEST):
        if (without := switch_off(case, feature)) is not None:
            yield without
    yield from (edits.with_quantisation(case, plainer) for plainer in _plainer_quantisations(case))
    for setting in case.settings:
        yield attrs.evolve(case, settings=tuple(s for s in case.settings if s != setting))
    for name in dict.fromkeys(name for block in case.model.blocks for name in block.initial):
        blocks = case.model.blocks
        yield edits.with_blocks(case, (b.with_initial(b.initial | {name: None}) for b in blocks))


def smaller_sizes(case: Case) -> Iterator[Case]:
    shapes = [case.model.input_shape, *(infer.x.shape for infer in case.infers)]
    smallest_input = edits.map_shapes(case, lambda shape: tuple(map(_at_most(1), shape)))
    yield edits.map_widths(smallest_input, _at_most(1))
    if _takes_any_rank(case) and len(shapes[0]) > 1:
        yield edits.map_shapes(case, lambda shape: shape[1:])
    for axis, sizes in enumerate(zip(*shapes, strict=True)):
        for size, start in _windows(max(sizes)):
            yield edits.map_axis(_starting_at(case, axis, start), axis, _at_most(size))
    widths = (width for block in case.model.blocks for width in block.own_widths())
    for size, start in _windows(max(widths, default=0)):
        rolled = _rolled(case, start, lambda block: block.widths, state=2)
        yield edits.map_widths(rolled, _at_most(size))
    for size in (2, 8):  # A shortcut or a kernel may tie the widths together.
        yield edits.map_widths(
            edits.map_axis(case, len(shapes[0]) - 1, _at_most(size)), _at_most(size)
        )


def simpler_blocks(case: Case) -> Iterator[Case]:
    """What each block offers, and shorter caches."""
    blocks = case.model.blocks
    for index, block in enumerate(blocks):
        for simpler in block.simpler():
            yield edits.with_blocks(case, (*blocks[:index], simpler, *blocks[index + 1 :]))
    if F.TRIM in features_of(case):
        yield edits.with_script(case, (Trim(1) if isinstance(s, Trim) else s for s in case.script))
    held = {"value", *(f"initial_{name}" for b in blocks if b.grows for name in b.initial)}
    if len(held) > 1:
        yield refit(map_values(case, lambda n, v: v[: (len(v) + 1) // 2] if n in held else v))


def _takes_any_rank(case: Case) -> bool:
    return all(block.takes_any_rank for block in case.model.blocks)


def _rolled(
    case: Case, start: int, axes: Callable[[Block], Collection[str]], state: int | None = None
) -> Case:
    """Rotate those axes of each block, and the axis `state` of each value that is set."""
    blocks = tuple(block.rolled(axes(block), start) for block in case.model.blocks)
    script = tuple(
        Set(s.state, np.roll(s.value, -start, state)) if state and isinstance(s, Set) else s
        for s in case.script
    )
    return attrs.evolve(case, model=attrs.evolve(case.model, blocks=blocks), script=script)


def _at_most(size: int) -> Callable[[int], int]:
    return lambda old: min(old, size)


def _windows(length: int) -> Iterator[tuple[int, int]]:
    """Sizes to try, each with where to start it: a fault may sit in one row or unit."""
    for size in sorted({1, 2, length // 2, length - 1}):
        if 0 < size < length:
            starts = {0, length - size, *(range(min(length, 5)) if size == 1 else ())}
            yield from ((size, start) for start in sorted(starts))


def _starting_at(case: Case, axis: int, start: int) -> Case:
    """Rotate an axis of the input, so that cropping keeps the part from `start` on."""
    if _takes_any_rank(case):
        return map_values(case, lambda _, values: np.roll(values, -start, axis))

    def rotate(infer: Infer) -> Infer:
        lengths, mask, beams, tokens = infer.lengths, infer.mask, infer.beams, infer.attention_mask
        if lengths is not None and axis in (TIME, BATCH):
            lengths = np.roll(lengths, -start) if axis == BATCH else np.maximum(lengths - start, 0)
        if axis in (TIME, BATCH):
            mask, tokens = (m if m is None else np.roll(m, -start, axis) for m in (mask, tokens))
        if beams is not None and axis == BATCH:
            beams = (np.roll(beams, -start) - start) % len(beams)
        return Infer(np.roll(infer.x, -start, axis), lengths, mask, beams, tokens)

    named = ("time", "batch", "input")[axis : axis + 1]
    rolled = _rolled(case, start, lambda _: named, state=BATCH if axis == BATCH else None)
    return edits.map_infers(rolled, rotate)


def simpler_values(case: Case) -> Iterator[Case]:
    fills: list[Callable[[Array], Array]] = [
        np.ones_like,
        lambda values: np.full_like(values, 2),
        *(lambda values, grid=grid: np.rint(values * grid) / grid + 0.0 for grid in _GRIDS),
    ]
    count = len(values_of(case))
    for chosen in (range(count), *([index] for index in range(count))):
        for fill in fills:
            yield _filled(case, set(chosen), fill)
    if F.PRUNED in features_of(case):  # Or zeros that are there by chance would name the bug.
        yield from edits.refills(case)


def rounder_script(case: Case) -> Iterator[Case]:
    """The script's values on a grid that is still fine enough to hide no fault."""
    for grid in _GRIDS[1:]:
        rounded = map_values(case, lambda _, values, g=grid: np.rint(values * g) / g + 0.0)  # type: ignore[misc]
        yield attrs.evolve(case, script=rounded.script)


def _filled(case: Case, chosen: set[int], fill: Callable[[Array], Array]) -> Case:
    index = itertools.count()
    return refit(map_values(case, lambda _, v: fill(v) if next(index) in chosen else v))


STRUCTURE: tuple[Pass, ...] = (
    fewer_steps,
    fewer_blocks,
    fewer_features,
    simpler_blocks,
    smaller_sizes,
)


def with_other_values(case: Case) -> Iterator[Case]:
    """A simpler structure may hide a fault only because of the values that it was left with."""
    current = complexity(case)[:4]
    for simplify in STRUCTURE:
        for candidate in simplify(case):
            if candidate.script and complexity(candidate)[:4] < current:
                yield from edits.refills(candidate)
