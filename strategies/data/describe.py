"""A case in a few words: each block, and each step."""

import itertools

import numpy as np

from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.activations import Activation
from seqfuzz.strategies.blocks.feedforward import (
    Embedding,
    Linear,
    Normalisation,
    Residual,
    Squeeze,
    Transpose,
    Unsqueeze,
)
from seqfuzz.strategies.blocks.layers import Block, Memory, Recurrent, with_initial
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, StateSpace
from seqfuzz.strategies.data.case import Case, Model, values_of
from seqfuzz.strategies.data.script import Infer, Misuse, Query, Reset, Set, Step
from seqfuzz.strategies.features import ordered
from seqfuzz.strategies.text import counted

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
        runs = (f"{value:.4g} ({len(list(run))} times)" for value, run in itertools.groupby(flat))
        return f"[{', then '.join(runs)}]"
    rest = f", … ({len(flat):,} values)" if len(flat) > SHOWN_VALUES else ""
    return f"[{', '.join(f'{value:.4g}' for value in flat[:SHOWN_VALUES])}{rest}]"


def input_words(model: Model) -> str:
    shape = shape_words(model.input_shape)
    if model.is_timed:
        shape = "[time {}, batch {}, input {}]".format(*model.input_shape)
    return f"{'int8' if model.quantisation else model.dtype} {shape}"


def block_words(block: Block) -> tuple[str, list[str]]:
    """The block's name, and what sets it apart."""
    given = {name: values for name, values in block.initial.items() if values is not None}
    initial = [f"initial {name} = {array_words(values)}" for name, values in given.items()]
    match block:
        case Recurrent():
            return block.cell.upper(), [*_layer_words(block), *initial]
        case Memory(topology):
            return "Variable", [topology.value, *initial]
        case Attention():
            return "Attention", [*_attention_words(block), *initial]
        case Convolution(taps, offset, dilation, depthwise, silu):
            sizes = [counted(len(taps), "output"), counted(taps.shape[2], "tap")]
            conditions = {f"dilation {dilation}": dilation > 1, "depthwise": depthwise}
            conditions |= {"bias": offset is not None, "silu": silu}
            return "Convolution", [*sizes, *_holding(conditions), *initial]
        case StateSpace():
            return "StateSpace", [counted(block.modes, "mode"), *initial]
        case Normalisation(_, shift, rms, epsilon):
            traits = [f"epsilon {epsilon:.3g}", *["bias"] * (shift is not None)]
            return "RMSNorm" if rms else "LayerNorm", traits
        case Residual(span):
            return "Residual", [f"around {counted(span, 'block')}"]
        case Linear(weight, offset):
            return "Linear", [counted(len(weight), "output"), *["bias"] * (offset is not None)]
        case Embedding(table):
            return "Embedding", [f"table {shape_words(table.shape)}"]
        case Unsqueeze(axis) | Squeeze(axis):
            return type(block).__name__, [f"axis {axis}"]
        case Transpose(first, second):
            return "Transpose", [f"axes {first} and {second}"]


def _layer_words(layer: Recurrent) -> list[str]:
    first = layer.directions[0]
    activations = [
        ", ".join(map(_activation_words, layer.activations(s))) for s in layer.directions
    ]
    conditions = {
        layer.direction: layer.direction != "forward",
        "bias": first.bias is not None,
        "peepholes": first.peepholes is not None,
        f"projected to {layer.output_size}": first.projection is not None,
        f"clip {layer.clip or 0:g}": layer.clip is not None,
        "input_forget": layer.input_forget,
        "linear_before_reset": layer.linear_before_reset,
        " | ".join(dict.fromkeys(activations)): any(s.activations for s in layer.directions),
    }
    return [counted(layer.hidden_size, "unit"), *_holding(conditions)]


def _attention_words(block: Attention) -> list[str]:
    conditions = {
        counted(block.groups, "group"): block.groups < block.heads,
        f"values of {block.value_size}": block.value_size != block.key_size,
        "not causal": not block.causal,
        f"window {block.window}": block.window is not None,
        f"scale {block.scale or 0:g}": block.scale is not None,
        f"softcap {block.softcap or 0:g}": block.softcap is not None,
    }
    return [f"{counted(block.heads, 'head')} of {block.key_size}", *_holding(conditions)]


def _holding(conditions: dict[str, bool]) -> list[str]:
    return [words for words, holds in conditions.items() if holds]


def _activation_words(activation: Activation) -> str:
    parameters = ", ".join(f"{value:g}" for value in activation.parameters)
    return activation.function + (f"({parameters})" if parameters else "")


def model_words(case: Case) -> str:
    model = case.model
    blocks = (f"{name}({', '.join(traits)})" for name, traits in map(block_words, model.blocks))
    weights = [values.ravel() for values in values_of(tuple(map(_weights, model.blocks)))]
    distinct = np.unique(np.concatenate([np.zeros(0), *weights]))
    remarks = [f"every weight is {distinct[0]:g}"] if len(distinct) == 1 else []
    if model.quantisation:
        remarks.append(f"cell scale 2^{model.quantisation.cell_exponent}")
    remarks += [", ".join(ordered(case.options))] if case.options else []
    return "; ".join([" → ".join([f"x {input_words(model)}", *blocks]), *remarks])


def _weights(block: Block) -> object:
    if isinstance(block, Recurrent):
        return block.directions
    return with_initial(block, {})


def step_words(step: Step) -> str:
    match step:
        case Infer(x, lengths, mask, beams):
            given = {"x": x, "lengths": lengths, "mask": mask, "beams": beams}
            feeds = (f"{name} = {array_words(v)}" for name, v in given.items() if v is not None)
            return f"infer {', '.join(feeds)}"
        case Query():
            return "read the state"
        case Set(state, value):
            return f"set {state} = {array_words(value)}"
        case Reset(state):
            return f"reset {state}"
        case Misuse(mistake):
            return f"call with the mistake {mistake}"
    return "reset all state"
