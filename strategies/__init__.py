"""What a case is, and how Hypothesis draws one. Users get the names in `public.py` from here."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seqfuzz.strategies.public import *  # noqa: F403
else:

    def __dir__():
        return importlib.import_module(f"{__name__}.public").__all__

    def __getattr__(name):
        """On first use, so that the command line starts quickly."""
        if name != "__all__" and name not in __dir__():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.public"), name)
