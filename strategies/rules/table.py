"""Every feature's rule, and what follows from them all."""

import itertools
from collections.abc import Callable, Iterable, Set

from seqfuzz.strategies.blocks.kinds import KINDS
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.features import F, Feature, Features, ordered
from seqfuzz.strategies.rule import SWITCH, Need, Rule
from seqfuzz.strategies.rules.general import DTYPES, GENERAL_RULES

_DECLARED = (*(rule for kind in KINDS for rule in kind.rules), *GENERAL_RULES)
RULES = {rule.feature: rule for rule in _DECLARED if isinstance(rule, Rule)}
assert RULES.keys() == set(Feature), (
    f"{', '.join(set(Feature) - RULES.keys())}: no Rule, or its module is not in blocks/kinds.py"
)


def _where(holds: Callable[[Rule], object]) -> tuple[Feature, ...]:
    return ordered(feature for feature, rule in RULES.items() if holds(rule))


def _inverted(field: str) -> dict[Feature, tuple[Feature, ...]]:
    """For each feature that some rules list in the field, the features of those rules."""
    found: dict[Feature, tuple[Feature, ...]] = {}
    for feature in Feature:
        for listed in getattr(RULES[feature], field):
            found[listed] = (*found.get(listed, ()), feature)
    return found


def _ancestors(feature: Feature) -> Features:
    parents = RULES[feature].implies
    return frozenset(parents).union(*map(_ancestors, parents))


IMPLIES = {feature: _ancestors(feature) for feature in Feature}
GROUPS = _inverted("member_of")
ENABLED_BY = _inverted("enables")

SWITCHES = frozenset(_where(lambda rule: rule.option is SWITCH))
OPTIONS = frozenset(_where(lambda rule: rule.option))
SPECIALITIES = frozenset(_where(lambda rule: rule.is_special))
PLAINEST = frozenset(_where(lambda rule: rule.is_plainest))

MIXERS = tuple(kind.feature for kind in KINDS if issubclass(kind.classes[0], Mixer))
TIMED = tuple(kind.feature for kind in KINDS if kind.classes[0].is_timed)
WITH_STATE = tuple(kind.feature for kind in KINDS if kind.plainest)
FAMILIES = (*WITH_STATE, F.FEEDFORWARD)  # Every case has at least one of these.

_ONE_AT_MOST = (DTYPES, *(GROUPS[group] for group in _where(lambda rule: rule.one_member)))
_EXCLUDED = {
    *((feature, other) for feature, rule in RULES.items() for other in rule.excludes),
    *(pair for alternatives in _ONE_AT_MOST for pair in itertools.combinations(alternatives, 2)),
}
CONFLICTS: dict[Feature, set[Feature]] = {feature: set() for feature in Feature}
for _first, _second in _EXCLUDED:
    CONFLICTS[_first].add(_second)
    CONFLICTS[_second].add(_first)

_BASIC = (
    *(((feature,), choices) for feature, choices in (*GROUPS.items(), *ENABLED_BY.items())),
    ((), FAMILIES),
    ((), DTYPES),
)
NEEDS = (
    *(Need(having, one_of, at_once=True) for having, one_of in _BASIC),
    *(need for need in _DECLARED if isinstance(need, Need)),
    Need(TIMED, (F.MIXED,), at_least=2),
)


def closure(features: Iterable[Feature]) -> Features:
    """Add everything that the features imply."""
    given = frozenset(features)
    return given.union(*map(IMPLIES.__getitem__, given))


def most_specific(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Leave out what the other features imply."""
    given = frozenset(features)
    return ordered(given.difference(*(IMPLIES[feature] for feature in given)))


def conflict_in(features: Features) -> tuple[Feature, ...]:
    """Two of the features that no case can have together, if there are such."""
    clashing = (f for f in features if not features.isdisjoint(CONFLICTS[f]))
    first = min(clashing, default=None)
    return (first, min(CONFLICTS[first] & features)) if first else ()


def lacks_basis(feature: Feature, present: Set[Feature]) -> bool:
    return feature in ENABLED_BY and present.isdisjoint(ENABLED_BY[feature])
