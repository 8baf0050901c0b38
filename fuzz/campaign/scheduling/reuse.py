"""How many further scripts a route runs on each model that it has compiled."""

import random
from collections.abc import Iterable

import attrs

from seqfuzz.fuzz.campaign.scheduling.events import Trial

# A new model reaches more than a new script. So one that costs less than so many scripts gets no
# more, and a dearer one spends on them a part of what it costs beyond that.
WORTH_OF_A_MODEL, SHARE = 5, 0.5
MOST_SCRIPTS = 63
_TRUST = 3  # So many more for each that was timed: on some routes every script compiles anew.


@attrs.define
class _Mean:
    """It starts from a guess."""

    total: float
    count: int = 1

    @property
    def seconds(self) -> float:
        return self.total / self.count


@attrs.define
class Reuse:
    _first: _Mean = attrs.field(factory=lambda: _Mean(0.1))
    _further: _Mean = attrs.field(factory=lambda: _Mean(0.02))

    def count(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if trial.verdict and not trial.sequel:  # What a failure costs is not the model's.
                mean = self._further if trial.is_further else self._first
                mean.total += trial.seconds
                mean.count += 1

    def more_scripts(self, key: str) -> int:
        worth = SHARE * (self._first.seconds / self._further.seconds - WORTH_OF_A_MODEL)
        rounded = int(max(0, worth) + random.Random(f"{key}/scripts").random())
        return min(rounded, _TRUST * self._further.count, MOST_SCRIPTS)
