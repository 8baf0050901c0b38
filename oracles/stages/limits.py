"""The limits that converters have in common."""

from seqfuzz.oracles.stages.stage import lacks
from seqfuzz.strategies.features import F

# No converter documents these, and the runtimes' own routes already cover them.
ORDINARY_MODELS = lacks(
    "seqfuzz converts only float32 models without an empty axis", F.EMPTY, F.HALF, F.FLOAT64
)
