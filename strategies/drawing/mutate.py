"""A case near a given one. Where a runtime has one bug, it often has another close by."""

import random
from collections.abc import Callable

import attrs

from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.drawing.tensors import WIDE_SIZES
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.editing.variants import variants
from seqfuzz.strategies.features import SWITCHES, most_specific, ordered
from seqfuzz.strategies.rules.scope import Scope

SIZES = (2, 2, 3, 3, 4, 5, 8, *WIDE_SIZES[:3])

Mutation = Callable[[Case, Case, random.Random], Case | None]


def mutate(parent: Case, donor: Case, scope: Scope, key: str) -> Case | None:
    """Give the parent parts of the donor, other sizes and fresh values. None is out of scope."""
    chance = random.Random(key)
    case = edits.with_options(parent, parent.options - (SWITCHES - scope.switches))
    # As it is, the parent mostly shows its own bug again.
    mutations = [_sideways] * (chance.random() < 0.8) + [_resized, _resized]
    for mutation in [*mutations, *chance.choices(_MUTATIONS, k=chance.randint(2, 5))]:
        changed = mutation(case, donor, chance)
        if changed and is_valid(changed) and scope.allows(features_of(changed)):
            case = changed
    fresh = (variant for variant in variants(case, key) if scope.contains(features_of(variant)))
    return next(fresh, None)


def _sideways(case: Case, donor: Case, chance: random.Random) -> Case | None:
    if chance.random() < 0.5:
        return chance.choice([*relatives(case)] or [None])
    return switch_off(case, chance.choice(most_specific(features_of(case))))


def _resized(case: Case, donor: Case, chance: random.Random) -> Case | None:
    size, axis = chance.choice(SIZES), chance.randrange(len(case.model.input_shape) + 1)

    def grow(old: int) -> int:
        return old and max(old, size)

    return edits.map_axis(case, axis - 1, grow) if axis else edits.map_hidden(case, grow)


def _with_option(case: Case, donor: Case, chance: random.Random) -> Case | None:
    options = ordered(donor.options)
    return edits.with_options(case, case.options | {chance.choice(options)}) if options else None


def _with_block(case: Case, donor: Case, chance: random.Random) -> Case | None:
    if len(case.model.input_shape) != 3 or not donor.model.is_timed:
        return None
    return edits.with_blocks(case, [*case.model.blocks, chance.choice(donor.model.blocks)])


def _with_script(case: Case, donor: Case, chance: random.Random) -> Case | None:
    """Its own steps again, with the donor's changes of state between."""
    between = [step for step in donor.script if step not in donor.infers][:4]
    return edits.with_script(case, [*case.script, *between, *map(attrs.evolve, case.script)])


def _with_dtype(case: Case, donor: Case, chance: random.Random) -> Case | None:
    return edits.with_dtype(case, chance.choice(list(DType)))


_MUTATIONS: tuple[Mutation, ...] = (
    _with_option,
    _with_option,
    _with_block,
    _with_script,
    _with_dtype,
    _resized,
)
