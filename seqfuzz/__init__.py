"""A property-based differential fuzzer for recurrent and stateful neural models.

The command line is the public interface; every module here is private.
"""

import os

__version__ = "0.1.0"

# Campaigns fork, and use one process per core, so numpy must not start a thread pool.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
