"""A property-based differential fuzzer for recurrent and stateful neural models.

The command line and the names in `__all__` are public. Every module here is private.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seqfuzz.fuzz.api import (
        Finding,
        SeqfuzzError,
        add_plugin,
        assert_agrees,
        case_data,
        cases,
        load_corpus,
        reference,
    )
    from seqfuzz.strategies.data.case import Case

__version__ = "0.1.0"
__all__ = [
    "Case",
    "Finding",
    "SeqfuzzError",
    "add_plugin",
    "assert_agrees",
    "case_data",
    "cases",
    "load_corpus",
    "reference",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """On first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'seqfuzz' has no attribute {name!r}")
        from seqfuzz.fuzz import api

        return getattr(api, name)
