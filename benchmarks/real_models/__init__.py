"""`seqfuzz check` on models that others trained and exported."""
