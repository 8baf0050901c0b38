"""Cases near a given one, to measure against the ways in which campaigns draw."""

from collections.abc import Callable

import attrs

from seqfuzz.strategies.arguments import Draw, strategy
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.protocol.chain import WIDE_SIZES
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.drawing.in_scope import cases_in
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.editing.variants import variants
from seqfuzz.strategies.features import ordered
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import SWITCHES, most_specific

SIZES = (2, 2, 3, 3, 4, 5, 8, *WIDE_SIZES[:3])

Mutation = Callable[[Draw, Case, Case], Case | None]


@strategy
def cases_near(draw: Draw, parent: Case, scope: Scope) -> Case:
    """The parent with parts of an ordinary case, other sizes and fresh values."""
    donor = draw(cases_in(scope))
    case = edits.with_options(parent, parent.options - (SWITCHES - scope.switches))
    # As it is, the parent mostly shows its own bug again.
    mutations: list[Mutation] = [*[_sideways] * draw.chance(0.8), _resized, _resized]
    mutations += [draw.one_of(_MUTATIONS) for _ in range(draw.one_of((2, 3, 4, 5)))]
    for mutation in mutations:
        changed = mutation(draw, case, donor)
        if changed and is_valid(changed) and scope.allows(features_of(changed)):
            case = changed
    fresh = variants(case, str(draw.up_to(2**32 - 1)))
    return next((variant for variant in fresh if scope.contains(features_of(variant))), donor)


def _sideways(draw: Draw, case: Case, donor: Case) -> Case | None:
    if draw.chance(0.5):
        swapped = list(relatives(case))
        return draw.one_of(swapped) if swapped else None
    return switch_off(case, draw.one_of(most_specific(features_of(case))))


def _resized(draw: Draw, case: Case, donor: Case) -> Case | None:
    size, axis = draw.one_of(SIZES), draw.up_to(len(case.model.input_shape))

    def grow(old: int) -> int:
        return old and max(old, size)

    return edits.map_axis(case, axis - 1, grow) if axis else edits.map_widths(case, grow)


def _with_option(draw: Draw, case: Case, donor: Case) -> Case | None:
    options = ordered(donor.options)
    return edits.with_options(case, case.options | {draw.one_of(options)}) if options else None


def _with_block(draw: Draw, case: Case, donor: Case) -> Case | None:
    if len(case.model.input_shape) != 3 or not donor.model.is_timed:
        return None
    return edits.with_blocks(case, [*case.model.blocks, draw.one_of(donor.model.blocks)])


def _with_script(draw: Draw, case: Case, donor: Case) -> Case | None:
    """Its own steps again, with the donor's changes of state between."""
    between = [step for step in donor.script if step not in donor.infers][:4]
    return edits.with_script(case, [*case.script, *between, *map(attrs.evolve, case.script)])


def _with_dtype(draw: Draw, case: Case, donor: Case) -> Case | None:
    return edits.with_dtype(case, draw.one_of(list(DType)))


_MUTATIONS: tuple[Mutation, ...] = (
    _with_option,
    _with_option,
    _with_block,
    _with_script,
    _with_dtype,
    _resized,
)
