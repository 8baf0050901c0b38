"""What a check is asked for."""

import attrs

from seqfuzz.fuzz.bookkeeping.options import CampaignOptions
from seqfuzz.fuzz.check.interface.hints import Hints
from seqfuzz.strategies.user_model.interface import Source


@attrs.frozen(kw_only=True, eq=False)
class CheckRequest(CampaignOptions):
    source: Source
    hints: Hints
    against: Source | None = None
    pinned: tuple[str, ...] = ()  # Settings of runtimes.
    routes: str = ""
    anonymise: bool = False
    allow_pickle: bool = False
