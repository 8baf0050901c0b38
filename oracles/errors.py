"""A fault of seqfuzz's own."""


class HarnessFault(Exception):
    """seqfuzz or its environment is at fault. This is never a finding."""
