"""A variable that each inference reads and assigns once."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Annotated, Self

import attrs
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, Shape, fit
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.blocks.protocol.chain import Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import (
    OF_STATE,
    Kind,
    dropped,
    has_initial_state,
    inserted,
)
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rule import Need, Rule, members, under


class Topology(StrEnum):
    ACCUMULATE = "accumulate"  # Add the input to the state, and output the sum.
    DELAY = "delay"  # Output the state, and replace it by the input.
    GROW = "grow"  # Output the input plus the sum of the state's rows, and append the input's rows.


@attrs.frozen(eq=False)
class Memory(Block):
    """The state `m` has the input's shape, which among such blocks alone may have any rank."""

    topology: Topology
    initial_m: Annotated[Array | None, "time batch input"] = None

    takes_any_rank = True

    @property
    def grows(self) -> bool:
        return self.topology is Topology.GROW

    def sizes(self, input_shape: Shape) -> dict[str, int]:
        return {}

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        return {"m": input_shape}

    def input_shape_for(self, wanted: Shape) -> Shape:
        return wanted if self.initial_m is None else self.initial_m.shape

    def fitted(self, input_shape: Shape) -> Self:
        given = self.initial_m
        return self if given is None else self.but(initial_m=fit(given, input_shape))

    def returns(self, state: str, options: Features) -> bool:
        return False

    def features(self) -> Iterator[Feature]:
        yield Feature(self.topology)

    def describe(self) -> tuple[str, list[str]]:
        return "Variable", [self.topology.value]


@strategy
def memories(
    draw: Draw,
    *,
    topology: Given[Topology | str] = st.sampled_from(Topology),
    initial_state: Given[bool] = False,
) -> Memory:
    """Variables that `accumulate` their input, `delay` it, or `grow` by it."""
    place = place_of(draw)
    block = Memory(Topology(draw(topology)))
    return place.with_state(block, draw(initial_state))


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    wanted = [topology for topology in Topology if Feature(topology) in features]
    count = max(len(wanted), draw.one_of((2, 2, 3))) if F.CHAIN in features else 1
    for topology in (wanted * count)[:count]:
        given = has_initial_state(draw, features, parts)
        parts = inserted(draw, parts, memories(topology=topology, initial_state=given))
    return parts


def _as(topology: Topology) -> Callable[[Memory], Memory]:
    return lambda block: block.but(topology=topology)


_TOPOLOGIES = tuple(map(Feature, Topology))

KIND = Kind(
    F.MEMORY,
    (Memory,),
    (
        *members(
            F.MEMORY,
            Rule(
                F.ACCUMULATE,
                adjective="accumulating",
                is_plainest=True,
                weight=3,
                off=_as(Topology.DELAY),
            ),
            Rule(F.DELAY, noun="delay line", weight=3, off=_as(Topology.ACCUMULATE)),
            Rule(
                F.GROW,
                adjective="growing",
                excludes=(F.EMPTY, F.MISUSE),
                weight=2,
                off=_as(Topology.ACCUMULATE),
            ),
        ),
        Rule(
            F.MEMORY,
            noun="variable",
            implies=(F.STATEFUL,),
            excludes=(
                F.DYNAMIC_AXES,
                F.STATE_ONLY,
                F.BFLOAT16,
                F.FLOAT64,
                F.FEEDFORWARD,
                F.INT8,
                F.NAN_PADDING,
            ),
            enables=OF_STATE,
            odds=0.1,
            weight=6,
            favours={F.IN_BUFFERS: 0.8},  # Elsewhere it is just an input and an output.
            off=dropped,
        ),
        *under(
            F.MEMORY,
            Rule(F.CHAIN, "a second variable", odds=0.5, favours=dict.fromkeys(_TOPOLOGIES, 0.35)),
            Rule(F.INTEGER, adjective="integer", excludes=(F.RECURRENT, F.FEEDFORWARD)),
        ),
        Need(_TOPOLOGIES, (F.CHAIN,), at_least=2),
    ),
    _arrange,
    plainest=Memory(Topology.ACCUMULATE),
    several=F.CHAIN,
    swaps=tuple(map(_as, Topology)),
)
