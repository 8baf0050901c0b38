"""Ways to make a case simpler, and the measure of simple."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation
from seqfuzz.strategies.blocks.feedforward import Linear
from seqfuzz.strategies.blocks.layers import DEFAULT_ACTIVATIONS, Cell, Weights, with_initial
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, Mixer
from seqfuzz.strategies.data.case import BATCH, TIME, Case, flat_values, map_values, values_of
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.traits import HEAD_ALIGNMENT, features_of
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import PLAINEST, SWITCHES, F, ordered
from seqfuzz.strategies.rules.compatibility import TIMED

Pass = Callable[[Case], Iterator[Case]]

# These come and go as arrays are cropped, so they count for less than any size.
_OF_VALUES = frozenset({F.LARGE_VALUES, F.PRUNED})
_GRIDS = (1, 8, 128)

# Where the batch, the input and the hidden units lie in each field's array.
_STATES = ("initial_h", "initial_c", "initial_m", "initial_k", "initial_r", "initial_s", "value")
_BATCH_AXES = dict.fromkeys(("x", *_STATES), (1,))
_INPUT_AXES = {
    **dict.fromkeys(("x", "input", "queries", "keys", "values"), (2,)),
    **dict.fromkeys(("weight", "taps"), (1,)),
    **dict.fromkeys(("decay", "drive", "readout", "gain", "shift"), (0,)),
}
_HIDDEN_AXES = {
    **dict.fromkeys((*_STATES, "bias"), (2,)),
    "input": (1,),
    "recurrent": (1, 2),
    "peepholes": (1,),
    "projection": (1,),
    "weight": (0,),
    "offset": (0,),
    "taps": (0,),
    **dict.fromkeys(("table", "queries", "keys", "values", "decay", "drive", "readout"), (1,)),
}


def complexity(case: Case) -> tuple[int, ...]:
    """Shrinking only ever lowers this, so it ends."""
    arrays, flat = values_of(case), flat_values(case)
    unusual = len(_unusual_activations(case)) + len(list(_plainer_quantisations(case)))
    unusual += sum(map(_reach, case.model.mixers))
    return (
        len(features_of(case) - PLAINEST - _OF_VALUES),
        len(case.model.blocks),
        len(case.script),
        sum(int(np.prod(np.maximum(values.shape, 1))) for values in arrays),
        sum(case.model.input_shape) + len(case.model.input_shape) + unusual,
        len(features_of(case) & _OF_VALUES),
        sum(int((flat * grid % 1 != 0).sum()) for grid in _GRIDS),
        int(((flat != 0) & (flat != 1)).sum()),
    )


def _reach(mixer: Mixer) -> int:
    if isinstance(mixer, Attention):
        return mixer.window or 0
    return mixer.dilation if isinstance(mixer, Convolution) else 0


def _unusual_activations(case: Case) -> list[Activation]:
    return [
        given
        for layer in case.model.layers
        for side in layer.directions
        for given, default in zip(side.activations, DEFAULT_ACTIVATIONS[layer.cell], strict=False)
        if given != default
    ]


def _plainer_quantisations(case: Case) -> Iterator[Quantisation]:
    """The case's quantisation, with one parameter at a time back at its default."""
    if given := case.model.quantisation:
        for name, default in attrs.asdict(Quantisation(), recurse=False).items():
            if getattr(given, name) != default:
                yield attrs.evolve(given, **{name: default})


def _plain_rnn_with(case: Case, activation: Activation) -> Case:
    def change(side: Weights) -> Weights:
        return attrs.evolve(side, activations=(activation,))

    return edits.map_layers(edits.with_cell(case, Cell.RNN), lambda r: r.map_directions(change))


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
    # What only the backward pass or one gate has may do as well in the plainest place.
    yield edits.map_layers(case, lambda r: attrs.evolve(r, forward=r.directions[-1], backward=None))
    for activation in dict.fromkeys(_unusual_activations(case)):
        yield _plain_rnn_with(case, activation)
    for slot in range(3):
        yield edits.map_activations(case, lambda at, given, s=slot: None if at == s else given)  # type: ignore[misc]
    yield from (edits.with_quantisation(case, plainer) for plainer in _plainer_quantisations(case))
    for name in dict.fromkeys(name for block in case.model.blocks for name in block.initial):
        blocks = case.model.blocks
        yield edits.with_blocks(case, (with_initial(b, b.initial | {name: None}) for b in blocks))


def smaller_sizes(case: Case) -> Iterator[Case]:
    shapes = [case.model.input_shape, *(infer.x.shape for infer in case.infers)]
    smallest_input = edits.map_shapes(case, lambda shape: tuple(map(_at_most(1), shape)))
    yield edits.map_hidden(smallest_input, _at_most(1))
    if _only_memory(case) and len(shapes[0]) > 1:
        yield edits.map_shapes(case, lambda shape: shape[1:])
    for axis, sizes in enumerate(zip(*shapes, strict=True)):
        for size, start in _windows(max(sizes)):
            yield edits.map_axis(_starting_at(case, axis, start), axis, _at_most(size))
    widths = [layer.hidden_size for layer in case.model.layers]
    widths += [len(block.weight) for block in case.model.blocks if isinstance(block, Linear)]
    widths += [embedding.table.shape[1]] if (embedding := case.model.embedding) else []
    widths += [width for mixer in case.model.mixers for width in _widths(mixer)]
    for size, start in _windows(max(widths, default=0)):
        yield edits.map_hidden(_rolled(case, _HIDDEN_AXES, start), _at_most(size))
    for size in (2, HEAD_ALIGNMENT):  # A shortcut or a kernel may tie the widths together.
        yield edits.map_hidden(
            edits.map_axis(case, len(shapes[0]) - 1, _at_most(size)), _at_most(size)
        )


def _widths(mixer: Mixer) -> tuple[int, ...]:
    if isinstance(mixer, Attention):
        return mixer.key_size, mixer.value_size
    return (len(mixer.taps) if isinstance(mixer, Convolution) else mixer.modes,)


def smaller_mixers(case: Case) -> Iterator[Case]:
    """Fewer heads and taps, and shorter windows and caches."""
    features = features_of(case)
    if F.ATTENTION in features:
        for heads, groups in ((2, 1), (2, 2), (4, 2)):
            change = functools.partial(edits.with_heads, heads=heads, groups=groups)
            yield edits.map_blocks(case, Attention, change)
        yield edits.map_blocks(
            case, Attention, lambda a: attrs.evolve(a, window=a.window and (a.window + 1) // 2)
        )
    if F.CONVOLUTION in features:
        yield edits.map_blocks(case, Convolution, lambda c: attrs.evolve(c, taps=c.taps[..., 1:]))
        yield edits.map_blocks(case, Convolution, lambda c: attrs.evolve(c, offset=None))
        yield edits.map_blocks(
            case, Convolution, lambda c: attrs.evolve(c, dilation=(c.dilation + 1) // 2)
        )
    if features & {F.ATTENTION, F.GROW}:
        held = ("initial_k", "value")
        yield refit(map_values(case, lambda n, v: v[: (len(v) + 1) // 2] if n in held else v))


def _only_memory(case: Case) -> bool:
    return not features_of(case) & {*TIMED, F.FEEDFORWARD}


def _at_most(size: int) -> Callable[[int], int]:
    return lambda old: min(old, size)


def _windows(length: int) -> Iterator[tuple[int, int]]:
    """Sizes to try, each with where to start it: a fault may sit in one row or unit."""
    for size in sorted({1, 2, length // 2, length - 1}):
        if 0 < size < length:
            starts = {0, length - size, *(range(min(length, 5)) if size == 1 else ())}
            yield from ((size, start) for start in sorted(starts))


def _rolled(case: Case, axes: Mapping[str, tuple[int, ...]], start: int) -> Case:
    return map_values(case, lambda name, v: np.roll(v, -start, axes[name]) if name in axes else v)


def _starting_at(case: Case, axis: int, start: int) -> Case:
    """Rotate an axis of the input, so that cropping keeps the part from `start` on."""
    if _only_memory(case):
        return map_values(case, lambda _, values: np.roll(values, -start, axis))

    def rotate_padding(infer: Infer) -> Infer:
        lengths, mask, beams = infer.lengths, infer.mask, infer.beams
        if lengths is not None:
            lengths = np.roll(lengths, -start) if axis == BATCH else np.maximum(lengths - start, 0)
        if beams is not None and axis == BATCH:
            beams = (np.roll(beams, -start) - start) % len(beams)
        return Infer(infer.x, lengths, None if mask is None else np.roll(mask, -start, axis), beams)

    if axis not in (TIME, BATCH):
        return _rolled(case, _INPUT_AXES, start)
    axes = _BATCH_AXES if axis == BATCH else {"x": (TIME,)}
    return edits.map_infers(_rolled(case, axes, start), rotate_padding)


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
    smaller_sizes,
    smaller_mixers,
)


def with_other_values(case: Case) -> Iterator[Case]:
    """A simpler structure may hide a fault only because of the values that it was left with."""
    current = complexity(case)[:4]
    for simplify in STRUCTURE:
        for candidate in simplify(case):
            if candidate.script and complexity(candidate)[:4] < current:
                yield from edits.refills(candidate)
