"""Running and judging a model that a user supplies, for which seqfuzz has no reference."""
