"""How much seqfuzz finds, and how soon: `make bench-power`. docs/power.md has the method."""
