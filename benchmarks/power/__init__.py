"""How much seqfuzz finds, and how soon: `make bench-power`. docs/power.md has the method."""

from seqfuzz.fuzz.cli import use_one_thread

use_one_thread()
