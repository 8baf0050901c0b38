"""Whom a bug hits, as far as its entry tells."""

import functools

import attrs

from seqfuzz.fuzz.store.entry import Entry, Kind
from seqfuzz.oracles.backends.routes import BUILT_IN
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.settings import SETTINGS
from seqfuzz.strategies.rules.table import closure

_LOUD = (Kind.CRASH, Kind.HANG, Kind.ERROR)
_NEVER_SHIPPED = {F.EMPTY: "it needs an empty axis", F.MISUSE: "it needs a wrong call"}
_CHOSEN = SETTINGS - {F.DEFAULT_PRECISION, F.DEFAULT_CACHE} | {F.OWN_SETTINGS}


@attrs.frozen(order=True)
class Impact:
    """The worst sorts first."""

    is_corner_case: bool
    is_loud: bool
    needs_setting: bool
    needs_extreme_values: bool
    why_corner_case: str = attrs.field(order=False)

    @property
    def group(self) -> str:
        return "corner case" if self.is_corner_case else "can hit a shipped model"

    @property
    def words(self) -> str:
        if self.is_corner_case:
            return f"A corner case: {self.why_corner_case}."
        how = "a special setting" if self.needs_setting else "no special setting"
        how += ", on extreme values" * self.needs_extreme_values
        return f"It can hit a shipped model{' silently' * (not self.is_loud)}, with {how}."


@functools.cache
def _stages_that_nobody_ships() -> dict[str, str]:
    stages = [stage for route in BUILT_IN for stage in route.stages]
    abandoned = {s.name: f"{s.name} is no longer maintained" for s in stages if s.legacy}
    references = (stage.name for stage in stages if stage.is_reference)
    return abandoned | dict.fromkeys(references, "it is in a reference implementation")


def impact_of(entry: Entry) -> Impact:
    features, (stage, _, kernels) = closure(entry.features), entry.stage.partition("@")
    needs = (why for feature, why in _NEVER_SHIPPED.items() if feature in features)
    why = _stages_that_nobody_ships().get(stage) or next(needs, "")
    return Impact(
        is_corner_case=bool(why),
        is_loud=entry.kind in _LOUD,
        needs_setting=bool(features & _CHOSEN or kernels),
        needs_extreme_values=F.LARGE_VALUES in features,
        why_corner_case=why,
    )
