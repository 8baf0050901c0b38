"""Drawing the blocks without state that go before, between and after the recurrent layers."""

from collections.abc import Iterator

from seqfuzz.strategies.blocks.feedforward import (
    SEQUENCE,
    Axes,
    Embedding,
    Feedforward,
    Linear,
    Normalisation,
    Reshaping,
    Squeeze,
    Transpose,
    Unsqueeze,
    accepts,
    axes_after,
)
from seqfuzz.strategies.drawing.swarm import Swarm
from seqfuzz.strategies.drawing.tensors import Values
from seqfuzz.strategies.features import F

WIDTHS = (1, 2, 3, 4, 5, 7, 8)
EPSILONS = (2.0**-17, 2.0**-10, 2.0**-10, 2.0**-4)
VOCABULARIES = (2, 3, 5, 8)  # An index of 8 would count as a large value.


def draw_embedding(swarm: Swarm, values: Values) -> Embedding:
    return Embedding(values.data((swarm.one_of(VOCABULARIES), swarm.one_of(WIDTHS))))


def draw_run(swarm: Swarm, values: Values, width: int, last: bool) -> Iterator[Feedforward]:
    """Blocks for one gap in the chain. Unless it is the last, they put the axes back in order."""
    moves: list[Reshaping] = []
    axes, mapped = SEQUENCE, F.LINEAR_LAYER not in swarm.chosen
    for remaining in range(
        swarm.one_of((1, 2, 2, 3)) if F.RESHAPING in swarm.chosen else 0, -1, -1
    ):
        linear = None if mapped else draw_linear(swarm, values, width, swarm.one_of(WIDTHS))
        if linear and accepts(linear, axes) and swarm.chance(0.6 if moves or remaining else 1):
            mapped = True
            yield linear
        if remaining and (choices := _moves(swarm, axes, last)):
            moves.append(swarm.one_of(swarm.one_of(choices)))
            axes = axes_after(moves[-1], axes)
            yield moves[-1]
    if not last:
        yield from map(_inverse, reversed(moves))


def draw_norm(swarm: Swarm, values: Values, width: int) -> Normalisation:
    rms = swarm.pick({F.LAYER_NORM: 2, F.RMS_NORM: 1}) is F.RMS_NORM
    shift = values.state((width,)) if not rms and swarm.chance(0.7) else None
    return Normalisation(values.state((width,)), shift, rms, swarm.one_of(EPSILONS))


def draw_linear(swarm: Swarm, values: Values, width: int, output: int) -> Linear:
    offset = values.state((output,)) if swarm.chance(0.7) else None
    return Linear(values.weights((output, width)), offset)


def _moves(swarm: Swarm, axes: Axes, last: bool) -> list[list[Reshaping]]:
    """The possible moves, by kind."""
    positions = range(len(axes) + 1)
    kinds: dict[F, list[Reshaping]] = {
        F.UNSQUEEZE: [*map(Unsqueeze, positions)] if last or swarm.allows(F.SQUEEZE) else [],
        F.SQUEEZE: [*map(Squeeze, positions)],
        F.TRANSPOSE: [Transpose(first, second) for first in positions for second in positions],
    }
    chosen = (moves for kind, moves in kinds.items() if kind in swarm.chosen)
    return [fitting for moves in chosen if (fitting := [m for m in moves if accepts(m, axes)])]


def _inverse(move: Reshaping) -> Reshaping:
    if isinstance(move, Transpose):
        return move
    return Squeeze(move.axis) if isinstance(move, Unsqueeze) else Unsqueeze(move.axis)
