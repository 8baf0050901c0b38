"""How much seqfuzz finds, and how soon: `make bench-power`. docs/power.md has the method."""

from seqfuzz.fuzz.cli.main import use_one_thread

use_one_thread()
