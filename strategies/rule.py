"""How to say what is true of a feature."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any

import attrs

from seqfuzz.strategies.features import Feature


class Option(Enum):
    MEANING = auto()  # It changes the right answer. Every route follows it or declares a limit.
    SWITCH = (
        auto()
    )  # It changes how a model is spelled or called. A route that lacks it ignores it.


MEANING, SWITCH = Option.MEANING, Option.SWITCH


@attrs.frozen(eq=False)
class Rule:
    feature: Feature
    # In a title it is "with <words>", an adjective or a noun. By default it goes by its own name.
    words: str = ""
    adjective: str = ""
    noun: str = ""
    option: Option | None = None  # None if the model or the script shows it.
    implies: tuple[Feature, ...] = ()
    excludes: tuple[Feature, ...] = ()  # No valid case has it with one of these.
    enables: tuple[
        Feature, ...
    ] = ()  # These have nothing to act on, unless something enables them.
    member_of: tuple[Feature, ...] = ()  # A case has a group when it has one of its members.
    one_member: bool = False  # Of a group: whether its members exclude each other.
    is_special: bool = False  # Whether a route takes it only if one of its stages offers it.
    is_plainest: bool = False  # Of a choice that every such case makes, so it needs no mention.
    in_every_block: bool = False  # Whether all the blocks of its kind must have it.

    odds: float = 0  # How often it is drawn, where what it implies is there.
    favours: Mapping[Feature, float] = attrs.field(factory=dict)  # Others' odds beside it.
    weight: int = 1  # Among the alternatives that it is picked from.
    picks: tuple[int, ...] = (1,)  # Of a group: how many times a member is picked.

    off: Callable[[Any], Any] | None = None  # Gives a block without it, or None to drop the block.


@attrs.frozen
class Need:
    """A drawn case that has the features `having` also has `one_of` these.

    With none to choose from, no such case is drawn.
    """

    having: tuple[Feature, ...]
    one_of: tuple[Feature, ...] = ()
    at_least: int = attrs.Factory(lambda self: len(self.having), takes_self=True)  # Of `having`.
    at_once: bool = False  # Whether to meet it before other features can rule its choices out.


def switch(feature: Feature, words: str, odds: float, *excludes: Feature) -> Rule:
    return Rule(feature, words, option=SWITCH, excludes=excludes, odds=odds)


def under(parent: Feature, *rules: Rule) -> Iterator[Rule]:
    """Each of these implies the parent."""
    return (attrs.evolve(rule, implies=(parent, *rule.implies)) for rule in rules)


def members(group: Feature, *rules: Rule) -> Iterator[Rule]:
    return (attrs.evolve(r, member_of=(group, *r.member_of)) for r in under(group, *rules))


def apart(feature: Feature, others: Iterable[Feature]) -> Iterator[Need]:
    """It is not drawn with any of the others, though an edit may bring them together."""
    return (Need((feature, other)) for other in others)
