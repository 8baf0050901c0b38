"""How many cases a CPU-second judges, and where the time goes."""

from seqfuzz.fuzz.cli.main import use_one_thread

use_one_thread()
