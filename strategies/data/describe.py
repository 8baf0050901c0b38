"""A block, a step or an array in a few words."""

import itertools

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.data.script import Infer, Misuse, Query, Reset, Set, Step, Trim

SHOWN_VALUES = 6


def shape_words(shape: Shape) -> str:
    return str(list(shape))


def array_words(values: Array) -> str:
    flat = values.ravel()
    if not len(flat):
        return f"empty {shape_words(values.shape)}"
    if len(flat) > 2 and (flat == flat[0]).all():
        return f"all {flat[0]:g}"
    if len(flat) > SHOWN_VALUES and np.count_nonzero(np.diff(flat)) < SHOWN_VALUES // 2:
        lengths = ((value, len(list(run))) for value, run in itertools.groupby(flat))
        runs = (f"{value:.4g}" + f" ({count} times)" * (count > 1) for value, count in lengths)
        return f"[{', then '.join(runs)}]"
    rest = f", … ({len(flat):,} values)" if len(flat) > SHOWN_VALUES else ""
    return f"[{', '.join(f'{value:.4g}' for value in flat[:SHOWN_VALUES])}{rest}]"


def block_words(block: Block) -> tuple[str, list[str]]:
    """The block's name, and what sets it apart."""
    given = {name: values for name, values in block.initial.items() if values is not None}
    initial = [f"initial {name} = {array_words(values)}" for name, values in given.items()]
    name, traits = block.describe()
    return name, [*traits, *initial]


def step_words(step: Step) -> str:
    match step:
        case Infer():
            given = attrs.asdict(step, recurse=False)
            feeds = (f"{name} = {array_words(v)}" for name, v in given.items() if v is not None)
            return f"infer {', '.join(feeds)}"
        case Query():
            return "read the state"
        case Set(state, value):
            return f"set {state} = {array_words(value)}"
        case Reset(state):
            return f"reset {state}"
        case Trim(count):
            return f"trim the cache by {count}"
        case Misuse(mistake):
            return f"call with the mistake {mistake}"
    return "reset all state"
