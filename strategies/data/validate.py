"""What makes a case valid. Builders trust only cases that pass."""

import functools
import math

import numpy as np

from seqfuzz.strategies.arrays import MAX_ELEMENTS, MAX_TIME, Shape, is_absurd, require_shape
from seqfuzz.strategies.blocks.protocol.block import SEQUENCE
from seqfuzz.strategies.data.case import BATCH, TIME, Case, Model, flat_values
from seqfuzz.strategies.data.held import Held, held_before
from seqfuzz.strategies.data.quantisation import CELL_EXPONENTS
from seqfuzz.strategies.data.refit import applicable_options
from seqfuzz.strategies.data.script import Infer, Misuse, Reset, Set, Step, Trim
from seqfuzz.strategies.data.settings import split_setting
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.errors import InvalidCase, require
from seqfuzz.strategies.features import F, ordered
from seqfuzz.strategies.rules.table import ENABLED_BY, IMPLIES, OPTIONS, conflict_in


def validate(case: Case) -> None:
    validate_model(case.model)
    states = case.model.states
    require(len(case.script) > 0, "the script has no steps")
    for index, step in enumerate(case.script):
        where = f"script[{index}]"
        if isinstance(step, Infer):
            _validate_infer(case, step, where)
        elif isinstance(step, Set | Reset):
            require(step.state in states, f"{where}: the model has no state {step.state!r}")
        elif isinstance(step, Misuse):
            require(len(case.infers) > 0, f"{where}: a misuse needs an inference in the script")
        elif isinstance(step, Trim):
            require(case.model.caches, f"{where}: a trim needs an attention block")
        if isinstance(step, Set):
            require_shape(step.value, states[step.state].shape_for(step.value), f"{where}.value")
    kinds = {(infer.lengths is None, infer.mask is None) for infer in case.infers}
    require(len(kinds) <= 1, "either every inference has lengths or a mask, or none has")
    _validate_caches(case)
    values = flat_values(case)
    require(bool(np.isfinite(values).all()), "every value must be finite")
    if (inexact := case.model.dtype.round(values) != values).any():
        given = values[inexact][:1]
        fix = f"For {given[0]}, write {case.model.dtype.round(given)[0]}."
        raise InvalidCase(f"every value must be exact in {case.model.dtype}. {fix}")
    _validate_options(case)
    for setting in case.settings:
        split_setting(setting)


def is_valid(case: Case) -> bool:
    try:
        validate(case)
    except InvalidCase:
        return False
    return True


def _require_sane(shape: Shape, what: str) -> None:
    require(not is_absurd(shape), f"{what} has more than {MAX_ELEMENTS} elements")


@functools.lru_cache(maxsize=2)
def validate_model(model: Model) -> None:
    require(model.blocks, "the model has no blocks")
    ranks = (1, 2, 3, 4) if all(block.takes_any_rank for block in model.blocks) else (3,)
    require(len(model.input_shape) in ranks, f"input_shape must have a rank in {ranks}")
    require(min(model.input_shape) >= 0, "input_shape has a negative size")
    _require_sane(model.input_shape, "input_shape")
    axes, shapes = SEQUENCE, list[Shape]()
    for index, block, shape in model.walk():
        where = f"blocks[{index}]"
        if not block.accepts(axes):
            raise InvalidCase(
                f"{where} cannot take the axes {', '.join(a.name.lower() for a in axes)}"
            )
        block.check(shape, where)
        if block.vocabulary:
            require((index, shape[-1]) == (0, 1), f"{where} must come first, on one feature")
        if span := block.shortcut:
            first = 1 if model.vocabulary else 0
            require(first <= index - span, f"{where}.span must reach an earlier block")
            require(shapes[-span] == shape, f"{where} adds tensors of different shapes")
        _require_sane(block.output_shape(shape), f"the output of {where}")
        axes = block.axes_after(axes)
        shapes.append(shape)
    _validate_quantisation(model)
    for state in model.states.values():
        _require_sane(state.shape, f"the state {state.name}")
        require_shape(state.given, state.shape, f"the initial value of {state.name}")


def _validate_caches(case: Case) -> None:
    caches = case.model.caches
    for field in ("beams", "attention_mask"):
        kinds = {getattr(infer, field) is None for infer in case.infers}
        require(len(kinds) <= 1, f"either every inference has {field}, or none has")
        require(bool(caches) or False not in kinds, f"only an attention block takes {field}")
    for index, (step, held) in enumerate(held_before(case) if caches else ()):
        _validate_on(held, step, f"script[{index}]")
    if caches and case.infers:
        given = [len(step.value) for step in case.script if isinstance(step, Set)]
        longest = max(given + [cache.shape[0] for cache in caches])
        longest += sum(len(infer.x) for infer in case.infers)
        largest = max(math.prod(infer.x.shape[:2]) for infer in case.infers)
        _require_sane((largest, longest), "the matrix of attention scores")


def _validate_on(held: Held, step: Step, where: str) -> None:
    if isinstance(step, Trim):
        needs = "caches that were written, and that it leaves a position"
        require(0 < step.count <= held.most_trimmed, f"{where}: a trim needs {needs}")
    elif isinstance(step, Infer):
        rows = held.rows or step.x.shape[BATCH]
        if step.beams is None:
            require(rows == step.x.shape[BATCH], f"{where}: another batch needs beams, or a reset")
        else:
            named = np.isin(step.beams, np.arange(rows)).all()
            require(bool(named), f"{where}.beams must be whole numbers below {rows}")


def _validate_quantisation(model: Model) -> None:
    if (quantisation := model.quantisation) is None:
        return
    for grid in (quantisation.input, quantisation.hidden):
        exact = 1e-20 < grid.scale < 1e20 and float(np.float32(grid.scale)) == grid.scale
        require(exact, "a quantisation scale must be positive, and exact in float32")
        require(-128 <= grid.zero_point <= 127, "a zero point must fit in 8 bits")
    lowest, highest = CELL_EXPONENTS[0], CELL_EXPONENTS[-1]
    possible = quantisation.cell_exponent in CELL_EXPONENTS
    require(possible, f"cell_exponent must be from {lowest} to {highest}")


def _validate_infer(case: Case, infer: Infer, where: str) -> None:
    shape = case.model.input_shape
    require(infer.x.ndim == len(shape), f"{where}.x has shape {infer.x.shape}, not {shape}")
    free = (*case.free_axes, *[BATCH] * case.may_change_batch)
    shape = tuple(infer.x.shape[i] if i in free else n for i, n in enumerate(shape))
    require_shape(infer.x, shape, f"{where}.x")
    if case.model.is_timed:
        require(shape[TIME] <= MAX_TIME, f"{where}.x has more than {MAX_TIME} time steps")
    flowing = shape
    for block in case.model.blocks if shape != case.model.input_shape else ():
        flowing = block.output_shape(flowing)
        _require_sane(flowing, f"a tensor of {where}")
    if count := case.model.vocabulary:
        require(
            np.isin(infer.x, np.arange(count)).all(), f"{where}.x must hold indices below {count}"
        )
    if infer.lengths is not None or infer.mask is not None:
        require(case.model.takes_padding, f"{where}: padding needs a recurrent layer")
    if infer.lengths is not None:
        require_shape(infer.lengths, shape[1:2], f"{where}.lengths")
        possible = np.isin(infer.lengths, np.arange(shape[0] + 1)).all()
        require(bool(possible), f"{where}.lengths must be whole numbers up to {shape[0]}")
    require_shape(infer.mask, shape[:2], f"{where}.mask")
    require_shape(infer.beams, shape[1:2], f"{where}.beams")
    require_shape(infer.attention_mask, shape[:2], f"{where}.attention_mask")


def _validate_options(case: Case) -> None:
    features = features_of(case)
    for option in ordered(case.options - OPTIONS):
        raise InvalidCase(f"{option} is not an option")
    for option in ordered(case.options - applicable_options(case)):
        choices = (ENABLED_BY.get(feature, ()) for feature in (option, *ordered(IMPLIES[option])))
        needed = ", ".join(filter(None, [*ordered(IMPLIES[option]), *map(" or ".join, choices)]))
        raise InvalidCase(f"option {option} needs {needed}")
    if pair := conflict_in(features):
        raise InvalidCase(f"no case can have both {' and '.join(ordered(pair))}")
    require(
        F.STATEFUL in case.options or F.STATEFUL not in features,
        "memory blocks and steps other than infer need the option stateful",
    )
    if F.CONSTANT_LENGTHS in case.options:
        distinct = {infer.valid.tobytes() for infer in case.infers}
        require(len(distinct) == 1, "constant_lengths needs the same lengths in every inference")
