"""A property-based differential fuzzer for recurrent and stateful neural models.

The command line and the names in `__all__` are public. Every other module here is private.
"""

import importlib
from typing import TYPE_CHECKING

from seqfuzz import strategies

__version__ = "0.1.0"
__all__ = [
    "Case",
    "Finding",
    "SeqfuzzError",
    "add_plugin",
    "assert_agrees",
    "assert_results",
    "budget",
    "case_data",
    "case_from_data",
    "cases",
    "load_corpus",
    "reference",
    "strategies",
]

if TYPE_CHECKING:
    from seqfuzz.fuzz.api import (
        Finding,
        add_plugin,
        assert_agrees,
        assert_results,
        budget,
        cases,
        load_corpus,
        reference,
    )
    from seqfuzz.strategies.data.case import Case
    from seqfuzz.strategies.data.conversion import case_data, case_from_data
    from seqfuzz.strategies.errors import SeqfuzzError
else:

    def __dir__():
        return __all__

    def __getattr__(name):
        """On first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'seqfuzz' has no attribute {name!r}")
        return getattr(importlib.import_module("seqfuzz.fuzz.api"), name)
