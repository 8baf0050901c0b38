"""The strategy for models."""

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from seqfuzz.strategies.arguments import Draw, Given, strategy
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.protocol.chain import (
    INPUT_SIZES,
    Part,
    Place,
    draw_chain,
    draw_several,
)
from seqfuzz.strategies.blocks.recurrent import recurrent_layers
from seqfuzz.strategies.data.case import Model
from seqfuzz.strategies.data.quantisation import USUAL_CELL_EXPONENTS, Grid, Quantisation
from seqfuzz.strategies.data.validate import validate_model
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.filling import ANY_VALUES, Values

TIME_SIZES = (1, 2, 2, 3, 3, 4, 5, 6)
BATCH_SIZES = (1, 1, 2, 2, 3, 4, 5)
ZERO_POINTS = (0, 0, 0, -1, 1, -20, 37, -128, 127)
_ANY_LAYER = recurrent_layers()


@strategy
def models(
    draw: Draw,
    blocks: Part = _ANY_LAYER,
    *,
    min_blocks: int = 1,
    max_blocks: int | None = None,
    dtype: Given[DType | str] = DType.FLOAT32,
    time: Given[int] = st.sampled_from(TIME_SIZES),
    batch: Given[int] = st.sampled_from(BATCH_SIZES),
    input_size: Given[int] = INPUT_SIZES,
    input_shape: Given[Sequence[int] | None] = None,
    quantisation: Given[Quantisation | None] = None,
    values: Given[Values] = ANY_VALUES,
) -> Model:
    """Chains of blocks, each drawn for the input that reaches it.

    `blocks` is a strategy, which is drawn from up to `max_blocks` times (by default three), or else
    the whole chain: a list of blocks and strategies.
    """
    given = draw(input_shape)
    shape = tuple(given or (draw(time), draw(batch), draw(input_size)))
    place = Place(shape, draw(values), DType(draw(dtype)))
    if isinstance(blocks, SearchStrategy):
        most = max(min_blocks, 3) if max_blocks is None else max_blocks
        require(0 < min_blocks <= most, "min_blocks must be from 1 to max_blocks")
        chain = draw_several(draw, blocks, place, min_blocks, most)
    else:
        chain, _ = draw_chain(draw, blocks, place)
    require(chain, "the model has no blocks")
    model = Model(chain[0].input_shape_for(shape), tuple(chain), place.dtype, draw(quantisation))
    validate_model(model)
    return model


@strategy
def quantisations(
    draw: Draw,
    *,
    input_scale: Given[float] = 1.0,
    cell_bits: Given[int] = st.sampled_from([-exponent for exponent in USUAL_CELL_EXPONENTS]),
) -> Quantisation:
    """Full-integer LSTMs' parameters. The input's range holds most inputs, some, or far more.

    The cell's scale is 2 to the power of minus `cell_bits`.
    """

    def grid(reach: float) -> Grid:
        return Grid(float(np.float32(reach / 128)), draw.one_of(ZERO_POINTS))

    inputs = grid(draw(input_scale) * draw.one_of((1, 2, 3, 3, 4, 10)))
    return Quantisation(inputs, grid(draw.one_of((1.0, 1.0, 1.0, 0.3, 0.8, 2.0))), -draw(cell_bits))
