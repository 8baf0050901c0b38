"""Small changes to a case. Each returns a refitted case, which may still be invalid."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, DType, Shape, fit
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.data.case import Case, map_values
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.script import Infer, Reset, Set, Step
from seqfuzz.strategies.features import Feature

B = TypeVar("B")


def with_blocks(case: Case, blocks: Iterable[Block]) -> Case:
    return refit(attrs.evolve(case, model=attrs.evolve(case.model, blocks=tuple(blocks))))


def keep_blocks(case: Case, kept: Sequence[int]) -> Case:
    """Keep the blocks at these indices. A step follows its state to the new index."""

    def renumbered() -> Iterator[Step]:
        for step in case.script:
            if not isinstance(step, Set | Reset):
                yield step
            elif (index := int(step.state[1:])) in kept:
                yield attrs.evolve(step, state=f"{step.state[0]}{kept.index(index)}")

    def spanned(index: int) -> int:
        return sum(index - blocks[index].shortcut <= other < index for other in kept)

    # A shortcut goes with the last of the blocks that it went around.
    blocks = case.model.blocks
    kept = [index for index in kept if not blocks[index].shortcut or spanned(index)]
    left = (blocks[i].but(span=spanned(i)) if blocks[i].shortcut else blocks[i] for i in kept)
    return with_blocks(attrs.evolve(case, script=tuple(renumbered())), left)


def with_quantisation(case: Case, quantisation: Quantisation | None) -> Case:
    return refit(attrs.evolve(case, model=attrs.evolve(case.model, quantisation=quantisation)))


def with_script(case: Case, script: Iterable[Step]) -> Case:
    return refit(attrs.evolve(case, script=tuple(script)))


def with_options(case: Case, options: Iterable[Feature]) -> Case:
    return refit(attrs.evolve(case, options=frozenset(options)))


def with_dtype(case: Case, dtype: DType) -> Case:
    return refit(attrs.evolve(case, model=attrs.evolve(case.model, dtype=dtype)))


def map_blocks(
    case: Case, kind: type[B] | tuple[type[B], ...], change: Callable[[B], Block]
) -> Case:
    return with_blocks(case, (change(b) if isinstance(b, kind) else b for b in case.model.blocks))


def map_widths(case: Case, change: Callable[[int], int]) -> Case:
    return with_blocks(case, (block.with_widths(change) for block in case.model.blocks))


def map_infers(case: Case, change: Callable[[Infer], Infer]) -> Case:
    return with_script(case, (change(s) if isinstance(s, Infer) else s for s in case.script))


def with_other_inputs(case: Case) -> Case:
    """The same model and steps, with inputs whose results cannot stand in for the case's own."""
    if tokens := case.model.vocabulary:
        return map_infers(case, lambda step: attrs.evolve(step, x=(step.x + 1) % tokens))
    return map_infers(case, lambda step: attrs.evolve(step, x=0 - step.x))


def twice(case: Case) -> Case:
    """Its script, and then the same on other inputs."""
    return with_script(case, (*case.script, *with_other_inputs(case).script))


def map_shapes(case: Case, change: Callable[[Shape], Shape]) -> Case:
    """Change the shape of the model's input, and of each inference's."""
    model = attrs.evolve(case.model, input_shape=change(case.model.input_shape))
    return map_infers(
        attrs.evolve(case, model=model),
        lambda infer: attrs.evolve(infer, x=fit(infer.x, change(infer.x.shape))),
    )


def map_axis(case: Case, axis: int, change: Callable[[int], int]) -> Case:
    return map_shapes(case, lambda s: (*s[:axis], change(s[axis]), *s[axis + 1 :]))


def refills(case: Case) -> Iterator[Case]:
    """Yield the case with other values, for a fault that only some values show."""
    random = np.random.default_rng(0)

    def refill(_: str, values: Array) -> Array:
        scale = max(1.0, np.abs(values).max(initial=0))
        drawn = random.choice([-1.0, -0.5, 0.5, 1.0, 1.0], values.shape)
        return np.asarray(scale * drawn * (2 if case.model.dtype.is_integer else 1))

    for _ in range(2):
        yield refit(map_values(case, refill))
    # What overflows after many steps of small values does so after one step of large ones.
    yield refit(map_values(case, lambda name, v: np.full_like(v, 100 if name == "x" else 1)))
