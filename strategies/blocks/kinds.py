"""The table of the kinds of block."""

from seqfuzz.strategies.blocks import (
    attention,
    convolution,
    embedding,
    linear,
    linear_attention,
    memory,
    normalisation,
    recurrent,
    reshaping,
    residual,
    selective_scan,
    state_space,
)

# A campaign arranges a model's blocks in this order: those with state, and then the others.
KINDS = tuple(
    module.KIND
    for module in (
        *(recurrent, attention, convolution, state_space, selective_scan, linear_attention, memory),
        *(normalisation, residual, linear, reshaping, embedding),
    )
)
KIND_OF = {block: kind for kind in KINDS for block in kind.classes}
