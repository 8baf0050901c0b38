"""What makes a case valid. Builders trust only cases that pass."""

import math

import numpy as np

from seqfuzz.strategies.arrays import MAX_ELEMENTS, Array, Shape, is_absurd
from seqfuzz.strategies.blocks.activations import PARAMETER_COUNT
from seqfuzz.strategies.blocks.feedforward import (
    SEQUENCE,
    Embedding,
    Feedforward,
    Linear,
    Normalisation,
    Residual,
    accepts,
    axes_after,
)
from seqfuzz.strategies.blocks.layers import DEFAULT_ACTIVATIONS, Cell, Memory, Recurrent
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, Mixer, StateSpace
from seqfuzz.strategies.data.case import TIME, Case, Model, flat_values
from seqfuzz.strategies.data.quantisation import CELL_EXPONENTS
from seqfuzz.strategies.data.refit import applicable_options
from seqfuzz.strategies.data.script import Infer, Misuse, Reset, Set
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import IMPLIES, OPTIONS, F, ordered
from seqfuzz.strategies.rules.compatibility import NEEDS_ONE_OF, conflict_in

MAX_TIME = 2**16


class InvalidCase(ValueError):
    """The message says which part of the case is wrong."""


def validate(case: Case) -> None:
    _validate_model(case)
    states = case.model.states
    _require(len(case.script) > 0, "the script has no steps")
    for index, step in enumerate(case.script):
        where = f"script[{index}]"
        if isinstance(step, Infer):
            _validate_infer(case, step, where)
        elif isinstance(step, Set | Reset):
            _require(step.state in states, f"{where}: the model has no state {step.state!r}")
        elif isinstance(step, Misuse):
            _require(len(case.infers) > 0, f"{where}: a misuse needs an inference in the script")
        if isinstance(step, Set):
            _require_shape(step.value, states[step.state].shape_for(step.value), f"{where}.value")
    kinds = {(infer.lengths is None, infer.mask is None) for infer in case.infers}
    _require(len(kinds) <= 1, "either every inference has lengths or a mask, or none has")
    _validate_caches(case)
    values = flat_values(case)
    _require(bool(np.isfinite(values).all()), "every value must be finite")
    if (inexact := case.model.dtype.round(values) != values).any():
        given = values[inexact][:1]
        fix = f"For {given[0]}, write {case.model.dtype.round(given)[0]}."
        raise InvalidCase(f"every value must be exact in {case.model.dtype}. {fix}")
    _validate_options(case)


def is_valid(case: Case) -> bool:
    try:
        validate(case)
    except InvalidCase:
        return False
    return True


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise InvalidCase(problem)


def _require_shape(values: Array | None, shape: Shape, where: str) -> None:
    if values is not None and values.shape != shape:
        raise InvalidCase(f"{where} has shape {values.shape}, not {shape}")


def _require_sane(shape: Shape, what: str) -> None:
    _require(not is_absurd(shape), f"{what} has more than {MAX_ELEMENTS} elements")


def _validate_model(case: Case) -> None:
    model = case.model
    _require(len(model.blocks) > 0, "the model has no blocks")
    ranks = (1, 2, 3, 4) if all(isinstance(block, Memory) for block in model.blocks) else (3,)
    _require(len(model.input_shape) in ranks, f"input_shape must have a rank in {ranks}")
    _require(min(model.input_shape) >= 0, "input_shape has a negative size")
    _require_sane(model.input_shape, "input_shape")
    axes, shapes = SEQUENCE, list[Shape]()
    for index, block, shape in model.walk():
        where = f"blocks[{index}]"
        fits = accepts(block, axes) if isinstance(block, Feedforward) else axes == SEQUENCE
        _require(fits, f"{where} cannot take the axes {', '.join(a.name.lower() for a in axes)}")
        if isinstance(block, Recurrent):
            _validate_layer(block, shape[-1], where)
        elif isinstance(block, Mixer):
            _validate_mixer(block, shape, where)
        elif isinstance(block, Normalisation):
            _require_shape(block.gain, shape[-1:], f"{where}.gain")
            _require_shape(block.shift, shape[-1:], f"{where}.shift")
            _require(block.shift is None or not block.rms, f"{where}: an RMS norm has no shift")
            _require_factor(block.epsilon, f"{where}.epsilon")
        elif isinstance(block, Residual):
            first = 1 if model.embedding else 0
            _require(
                first <= index - block.span < index, f"{where}.span must reach an earlier block"
            )
            _require(shapes[-block.span] == shape, f"{where} adds tensors of different shapes")
        elif isinstance(block, Linear):
            _require(block.weight.ndim == 2 and block.weight.size > 0, f"{where} needs a matrix")
            _require_shape(block.weight, (len(block.weight), shape[-1]), f"{where}.weight")
            _require_shape(block.offset, block.weight.shape[:1], f"{where}.offset")
        elif isinstance(block, Embedding):
            _require(block.table.ndim == 2 and block.table.size > 0, f"{where} needs a matrix")
            _require((index, shape[-1]) == (0, 1), f"{where} must come first, on one feature")
        _require_sane(block.output_shape(shape), f"the output of {where}")
        axes = axes_after(block, axes)
        shapes.append(shape)
    _validate_quantisation(model)
    for state in model.states.values():
        _require_shape(state.given, state.shape, f"the initial value of {state.name}")


def _require_factor(value: float | None, where: str) -> None:
    """ONNX stores such an attribute as float32, whatever the model's type."""
    exact = value is None or (1e-20 < value < 1e20 and float(np.float32(value)) == value)
    _require(exact, f"{where} must be positive, and exact in float32")


def _validate_mixer(mixer: Mixer, input_shape: Shape, where: str) -> None:
    rank = 2 if isinstance(mixer, StateSpace) else 3
    for name in ("queries", "keys", "values", "taps", "decay"):
        if (weights := getattr(mixer, name, None)) is not None:
            usable = weights.ndim == rank and weights.size > 0
            _require(usable, f"{where}.{name} needs {rank} axes, none of them empty")
    for name, shape in mixer.weight_shapes(input_shape[-1]).items():
        _require_shape(getattr(mixer, name), shape, f"{where}.{name}")
    if isinstance(mixer, Convolution):
        _require(mixer.history > 0, f"{where} needs two taps or more, and a positive dilation")
    if isinstance(mixer, Attention):
        _require(mixer.heads % mixer.groups == 0, f"{where}: each group needs as many heads")
        possible = mixer.window is None or 0 < mixer.window <= MAX_TIME
        _require(possible, f"{where}.window must be from 1 to {MAX_TIME}")
        _require_factor(mixer.scale, f"{where}.scale")
        _require_factor(mixer.softcap, f"{where}.softcap")
    for shape in mixer.state_shapes(input_shape).values():
        _require_sane(shape, f"the state of {where}")


def _validate_caches(case: Case) -> None:
    kinds = {infer.beams is None for infer in case.infers}
    _require(len(kinds) <= 1, "either every inference has beams, or none has")
    caches = [s for s in case.model.states.values() if isinstance(s.block, Attention)]
    _require(bool(caches) or False not in kinds, "beams need an attention block")
    if caches and case.infers:
        given = [len(step.value) for step in case.script if isinstance(step, Set)]
        longest = max(given + [cache.shape[0] for cache in caches])
        longest += sum(len(infer.x) for infer in case.infers)
        largest = max(math.prod(infer.x.shape[:2]) for infer in case.infers)
        _require_sane((largest, longest), "the matrix of attention scores")


def _validate_quantisation(model: Model) -> None:
    if (quantisation := model.quantisation) is None:
        return
    for grid in (quantisation.input, quantisation.hidden):
        exact = 1e-20 < grid.scale < 1e20 and float(np.float32(grid.scale)) == grid.scale
        _require(exact, "a quantisation scale must be positive, and exact in float32")
        _require(-128 <= grid.zero_point <= 127, "a zero point must fit in 8 bits")
    lowest, highest = CELL_EXPONENTS[0], CELL_EXPONENTS[-1]
    possible = quantisation.cell_exponent in CELL_EXPONENTS
    _require(possible, f"cell_exponent must be from {lowest} to {highest}")


def _validate_layer(layer: Recurrent, input_size: int, where: str) -> None:
    _require(len(layer.directions) > 0, f"{where} has neither forward nor backward weights")
    first = layer.directions[0]
    _require(first.input.ndim == 3, f"{where}: input weights must be [gate, hidden, input]")
    for name, shape in layer.weight_shapes(input_size).items():
        given = [getattr(side, name) for side in layer.directions]
        _require(len({v is None for v in given}) == 1, f"{where}: only one direction has {name}")
        for values in given:
            _require_shape(values, shape, f"{where}.{name}")
    for chosen in map(layer.activations, layer.directions):
        count = len(DEFAULT_ACTIVATIONS[layer.cell])
        _require(len(chosen) == count, f"{where}: {layer.cell} takes {count} activations")
        for activation in chosen:
            given_parameters = activation.effective_parameters
            wanted = PARAMETER_COUNT[activation.function]
            usable = len(given_parameters) == wanted and all(map(math.isfinite, given_parameters))
            _require(usable, f"{where}: {activation.function} takes {wanted} finite parameters")
    _require(layer.clip is None or 0 < layer.clip < math.inf, f"{where}: clip must be positive")
    if layer.cell is not Cell.LSTM:
        absent = all(v is None for v in (first.peepholes, first.projection, layer.initial_c))
        _require(absent and not layer.input_forget, f"{where} has parts that only an LSTM has")
    if layer.linear_before_reset:
        _require(layer.cell is Cell.GRU, f"{where}: only a GRU has linear_before_reset")
    if first.projection is not None:
        narrower = 0 < layer.output_size < layer.hidden_size
        _require(narrower, f"{where}: a projection must be narrower than the cell")


def _validate_infer(case: Case, infer: Infer, where: str) -> None:
    shape = case.model.input_shape
    _require(infer.x.ndim == len(shape), f"{where}.x has shape {infer.x.shape}, not {shape}")
    shape = tuple(infer.x.shape[i] if i in case.free_axes else n for i, n in enumerate(shape))
    _require_shape(infer.x, shape, f"{where}.x")
    if case.model.is_timed:
        _require(shape[TIME] <= MAX_TIME, f"{where}.x has more than {MAX_TIME} time steps")
    flowing = shape
    for block in case.model.blocks if shape != case.model.input_shape else ():
        flowing = block.output_shape(flowing)
        _require_sane(flowing, f"a tensor of {where}")
    if embedding := case.model.embedding:
        known = np.isin(infer.x, np.arange(len(embedding.table))).all()
        _require(bool(known), f"{where}.x must hold indices below {len(embedding.table)}")
    if infer.lengths is not None or infer.mask is not None:
        _require(len(case.model.layers) > 0, f"{where}: padding needs a recurrent layer")
    if infer.lengths is not None:
        _require_shape(infer.lengths, shape[1:2], f"{where}.lengths")
        possible = np.isin(infer.lengths, np.arange(shape[0] + 1)).all()
        _require(bool(possible), f"{where}.lengths must be whole numbers up to {shape[0]}")
    _require_shape(infer.mask, shape[:2], f"{where}.mask")
    if infer.beams is not None:
        _require_shape(infer.beams, shape[1:2], f"{where}.beams")
        rows = np.isin(infer.beams, np.arange(len(infer.beams))).all()
        _require(bool(rows), f"{where}.beams must be whole numbers below {len(infer.beams)}")


def _validate_options(case: Case) -> None:
    features = features_of(case)
    for option in ordered(case.options - OPTIONS):
        raise InvalidCase(f"{option} is not an option")
    for option in ordered(case.options - applicable_options(case)):
        choices = (NEEDS_ONE_OF.get(feature, ()) for feature in (option, *ordered(IMPLIES[option])))
        needed = ", ".join(filter(None, [*ordered(IMPLIES[option]), *map(" or ".join, choices)]))
        raise InvalidCase(f"option {option} needs {needed}")
    if pair := conflict_in(features):
        raise InvalidCase(f"no case can have both {' and '.join(ordered(pair))}")
    _require(
        F.STATEFUL in case.options or F.STATEFUL not in features,
        "memory blocks and steps other than infer need the option stateful",
    )
    if F.CONSTANT_LENGTHS in case.options:
        distinct = {infer.valid.tobytes() for infer in case.infers}
        _require(len(distinct) == 1, "constant_lengths needs the same lengths in every inference")
