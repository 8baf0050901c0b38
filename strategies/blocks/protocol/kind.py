"""What a block's module declares, as `KIND`, about its kind of block."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from seqfuzz.strategies.arguments import Draw
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.blocks.protocol.chain import WIDE_SIZES, Part
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import Need, Rule

QUANTISED = (F.INT8, F.DYNAMIC_INT8, F.AUTOCAST)
# What a block enables if it has state, and if it also tells time from the batch.
OF_STATE = (F.STATEFUL, F.INITIAL_STATE)
OF_SEQUENCES = (
    *(*OF_STATE, F.BATCHED, F.LONG, F.DYNAMIC_AXES),
    *(F.SEQUENCE_ONLY, F.FED_STATE, F.FED_WEIGHTS),
)


@attrs.frozen(eq=False)
class Kind:
    feature: Feature  # That of a case with such a block.
    classes: tuple[type[Block], ...]  # Entries store each under its name, in lower case.
    rules: tuple[Rule | Need, ...]
    # For a campaign: adds strategies for its blocks, with just those features, to a model's parts.
    arrange: Callable[[Draw, Features, list[Part]], list[Part]]
    plainest: Block | None = None  # If it has state: one that can stand in for another kind.
    several: Feature | None = None  # That of a case with more than one.
    swaps: tuple[Callable[[Any], Block], ...] = ()  # Each trades a feature for a close relative.


def dropped(_: Block) -> None:
    """The `off` of a feature that goes only with its block."""


def mixer_rule(
    feature: Feature, noun: str, *, weight: int, enables: tuple[Feature, ...] = ()
) -> Rule:
    """What holds for every `Mixer`. `weight` says how often: recurrent layers have 24."""
    return Rule(
        feature,
        noun=noun,
        excludes=(
            *(*QUANTISED, F.INTEGER, F.MEMORY, F.PADDING, F.EMPTY, F.MISUSE, F.STATE_ONLY),
            *(F.BATCH_FIRST, F.UNBATCHED, F.CELL_LIST),
        ),
        enables=(*OF_SEQUENCES, F.MIXED, *enables),
        is_special=True,
        # These blocks are nearly always run step by step, and between others.
        favours={
            F.STATEFUL: 0.7,
            F.DYNAMIC_AXES: 0.6,
            F.FEEDFORWARD: 0.3,
            F.WIDE: 0.2,
            F.LOOPED: 0.4,
        },
        weight=weight,
        off=dropped,
    )


def inserted(draw: Draw, parts: list[Part], *new: Part) -> list[Part]:
    """The parts, with each new one at a drawn place among them."""
    for part in new:
        at = len(parts) - draw.one_of(range(len(parts) + 1))
        parts = [*parts[:at], part, *parts[at:]]
    return parts


def width(draw: Draw, features: Features, sizes: Sequence[int]) -> int:
    return draw.one_of(WIDE_SIZES if F.WIDE in features else sizes)


def has_initial_state(draw: Draw, features: Features, parts: list[Part]) -> bool:
    """The first block to be arranged has one for certain."""
    return F.INITIAL_STATE in features and not (parts and draw.chance(0.15))
