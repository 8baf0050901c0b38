"""`seqfuzz check`: from a user's model to its findings."""
