"""A torch module. Neighbouring layers that are alike become one multi-layer module."""

import itertools
import textwrap
from collections.abc import Iterator
from typing import ClassVar

import attrs
import numpy as np

from seqfuzz.oracles.backends.torch.cells import looped_layer
from seqfuzz.oracles.backends.torch.mixers import write_mixer
from seqfuzz.oracles.backends.torch.module import TORCH_GATES, TorchModule
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import (
    FIXED_CACHES,
    GENERAL_OPERATIONS,
    SERVING,
    call,
    mapping,
    no_code_for,
    registered,
    stack_gates,
)
from seqfuzz.oracles.stages.stage import Stage, lacks, lacks_together
from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.blocks.activations import Function
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.normalisation import Normalisation
from seqfuzz.strategies.blocks.protocol.block import Block, Feedforward, Mixer
from seqfuzz.strategies.blocks.recurrent import Recurrent
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.blocks.residual import Residual
from seqfuzz.strategies.data.case import OUTPUT, State, final
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.features import FUNCTIONS, F

Stack = list[tuple[int, Recurrent]]  # Layers with their indices in the model.

_SHAPES = (F.BATCH_FIRST, F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.UNBATCHED)
_ONLY_RELU = "torch's only other activation is the plain RNN's relu"


class TorchBuilder(TorchModule):
    stage = Stage(
        "torch",
        modules=("torch",),
        limits=(
            *lacks("seqfuzz's torch variables are floats of a fixed shape", F.GROW, F.INTEGER),
            *lacks_together(
                "a buffer's spare room is undefined", F.IN_BUFFERS, F.ATTENTION, F.QUERY
            ),
            *lacks_together("a sum of tensors checks no input", F.MEMORY, F.MISUSE),
            *lacks_together("a buffer has one shape", F.IN_BUFFERS, F.CROSS_ATTENTION, F.SET),
            *lacks("scaled_dot_product_attention has no such argument", F.SOFTCAP),
            *lacks(
                "torch's recurrent modules have no such argument",
                *(F.REVERSE, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.LINEAR_AFTER_RESET),
            ),
            *lacks(_ONLY_RELU, F.DIRECTIONAL_ACTIVATIONS, *(set(FUNCTIONS) - {F.RELU})),
            *lacks_together(_ONLY_RELU, F.ACTIVATIONS, F.LSTM),
            *lacks_together(_ONLY_RELU, F.ACTIVATIONS, F.GRU),
            *lacks(
                "a packed sequence has lengths of at least 1, and is padded with a constant",
                *(F.MASK, F.ZERO_LENGTH, F.REPEAT_PADDING),
            ),
        ),
        # An eager module has no static axes, but only these switches let the shapes vary.
        switches=(
            *(*_SHAPES, F.LOOP, F.BOOLEAN_MASK, F.ADDITIVE_MASK, F.DROPOUT),
            *(F.ATTENTION_LAYER, F.WITH_SCORES, *FIXED_CACHES, F.IN_BUFFERS, F.THROUGH_VIEWS),
        ),
        offers=(
            *registered(write_mixer),
            *GENERAL_OPERATIONS,
            *SERVING,
            F.NEGATIVE_PADDING,
            F.PADDED_QUERIES,
        ),
        versions=("torch>=1.11",),
    )
    imports: ClassVar[tuple[str, ...]] = ("import torch",)

    def write(self) -> None:
        forward = self._forward()
        dtype = self.case.model.dtype
        converting = "" if dtype is DType.FLOAT32 else f".to(torch.{dtype})"
        frozen = ".requires_grad_(False)" * self.has(F.IN_BUFFERS)  # Or the buffers would need one.
        self.lines += [
            "class Model(torch.nn.Module):",
            "    def __init__(self):",
            *(f"        {line}" for line in ("super().__init__()", *self.modules)),
            "",
            *(f"    {line}" for line in forward),
            "",
            "",
            f"model = Model(){converting}.eval(){frozen}",
            "model.load_state_dict({",
            *(
                f'    "{name}": torch.from_numpy({self.array(name.replace(".", "_"), values)}),'
                for name, values in self.parameters.items()
            ),
            "})",
        ]

    def feeds(self, infer: Infer) -> Tensors:
        feeds = super().feeds(infer)
        if self.has(F.UNBATCHED):
            feeds["x"] = feeds["x"][:, 0]
        if infer.lengths is not None:
            feeds["lengths"] = infer.lengths.astype(np.int64)
        return feeds

    def present(self, name: str, values: Array) -> Tensors:
        if self.has(F.UNBATCHED):
            return {name: values[:, 0]}
        if name.startswith("m") and self.batch_first:
            return {name: values.swapaxes(0, 1)}
        return {name: self.output_values(values) if name == OUTPUT else values}

    def _forward(self) -> list[str]:
        model = self.case.model
        in_buffers = self.has(F.IN_BUFFERS)
        if self.takes_state and not (self.carried or in_buffers):
            self.fed = self.all_initial
        padded = any(infer.lengths is not None for infer in self.case.infers)
        states = list(self.all_initial) if self.takes_state else []
        bfloat16 = model.dtype is DType.BFLOAT16
        counts = {name for name, values in self.all_initial.items() if values.dtype == np.int32}
        floats = ["x"] * (not model.vocabulary) + [name for name in states if name not in counts]
        body = [f"{name} = {name}.bfloat16()" for name in floats if bfloat16]
        body += [f"{n} = {self.buffer(n, v)}" for n, v in self.all_initial.items() if in_buffers]
        for (recurrent, _), run in itertools.groupby(model.walk(), self._run_of):
            blocks = list(run)
            body += [f"shortcut{blocks[0][0]} = x"] * (blocks[0][0] in model.shortcuts)
            body += self._layers(blocks, padded) if recurrent else self._singly(blocks)
        for state in model.states.values() if self.has(F.IN_PLACE) else ():
            if isinstance(state.block, Recurrent):
                body.append(f"{final(state.name)} = {state.name}.copy_({final(state.name)})")
        body += self._written_back()
        if self.has(F.AUTOCAST):
            casting = "with torch.autocast(x.device.type, torch.bfloat16):"
            body = [casting, *(f"    {line}" for line in body)]

        self.outputs = self.returned
        widen = ".float()" if bfloat16 or self.has(F.AUTOCAST) else ""
        results = {
            name: ("x" if name == OUTPUT else name) + widen * (name not in map(final, counts))
            for name in self.outputs
        }
        serving = ["beams"] * self.takes_beams + ["attention_mask"] * self.case.has_attention_mask
        arguments = ", ".join(["x", *["lengths"] * padded, *serving, *states * (not in_buffers)])
        body.append(f"return {mapping(results)}")
        return [f"def forward(self, {arguments}):", *(f"    {line}" for line in body)]

    def _written_back(self) -> Iterator[str]:
        """The last state goes first, since its next value may be an earlier state itself."""
        in_buffers, through_views = self.has(F.IN_BUFFERS), self.has(F.THROUGH_VIEWS)
        if in_buffers and self.case.model.of_kind(Memory):
            yield "x = x.clone()"
        states = list(self.case.model.states.values()) if in_buffers or through_views else []
        for state in reversed(states):
            for name in (name for name in self.initial(state) if name not in self.written_in_place):
                target, following = f"self.{name}" if in_buffers else "following", final(name)
                if not through_views:
                    yield f"{target}.copy_({following})"
                elif in_buffers or not (
                    self.growing_axis(state, name) is not None or self.takes_beams
                ):
                    yield from [f"following = {name}.clone()"] * (not in_buffers)
                    yield f"view = {target}.transpose(0, -1)"
                    yield f"view[:] = {following}.transpose(0, -1)"
                    yield from [f"{following} = following"] * (not in_buffers)

    def _run_of(self, walked: tuple[int, Block, Shape]) -> tuple[bool, int]:
        """Equal for neighbouring layers that no shortcut starts between."""
        index, block, _ = walked
        modular = isinstance(block, Recurrent) and not self.has(F.LOOP)
        return modular, sum(start <= index for start in self.case.model.shortcuts)

    def _singly(self, blocks: list[tuple[int, Block, Shape]]) -> Iterator[str]:
        for index, block, shape in blocks:
            if self.swaps_before(index):
                yield "x = x.transpose(0, 1)"
            if isinstance(block, Feedforward):
                yield f"x = {self._feedforward(index, block, len(shape))}"
            elif isinstance(block, Recurrent):
                yield from looped_layer(self, index, block, shape[-1])
            elif isinstance(block, Memory) and block.topology is Topology.DELAY:
                yield f"x, m{index}_out = m{index}, x"
            elif isinstance(block, Memory):
                yield f"x = m{index}_out = m{index} + x"
            else:
                assert isinstance(block, Mixer)
                yield from write_mixer(block, self, self.case.model.state_of(index))

    def _feedforward(self, index: int, block: Feedforward, rank: int) -> str:
        name = f"layer{index}"
        match block:
            case Linear(weight, offset):
                return f"{self.linear(name, weight, offset)}(x)"
            case Embedding(table):
                made = call("torch.nn.Embedding", *table.shape)
                return f"{self.add(name, made, weight=table)}(x)"
            case Normalisation(gain, shift, rms, epsilon):
                kind, bias = ("RMSNorm", None) if rms else ("LayerNorm", shift is not None)
                made = call(f"torch.nn.{kind}", len(gain), epsilon, bias=bias)
                return f"{self.add(name, made, weight=gain, bias=shift)}(x)"
            case Residual(span):
                return f"x + shortcut{index - span}"
            case Unsqueeze(axis):
                return f"x.unsqueeze({axis})"
            case Squeeze(axis):
                return self.squeezed(axis, rank)
            case Transpose(first, second):
                return f"x.transpose({first}, {second})"
        raise no_code_for(block)

    def squeezed(self, axis: int, rank: int) -> str:
        return f"x.squeeze({axis})"

    def _layers(self, blocks: list[tuple[int, Block, Shape]], padded: bool) -> Iterator[str]:
        if self.swaps_before(blocks[0][0]):
            yield "x = x.transpose(0, 1)"
        flow = "packed" if padded else "x"
        if padded:
            packing = f"x, lengths.cpu(), {self.batch_first}, enforce_sorted=False"
            yield f"packed = torch.nn.utils.rnn.pack_padded_sequence({packing})"
        layers = [(index, block) for index, block, _ in blocks if isinstance(block, Recurrent)]
        widths = {index: shape[-1] for index, _, shape in blocks}
        for _, alike in itertools.groupby(layers, lambda item: _arguments(item[1])):
            stack = list(alike)
            self._add_module(stack, widths[stack[0][0]])
            yield from self._call_stack(stack, flow)
        if padded:
            value = ", -1.0" if self.has(F.NEGATIVE_PADDING) else ""
            length = f"total_length=x.shape[{int(self.batch_first)}]"
            padding = f"packed, {self.batch_first}{value}, {length}"
            yield f"x, _ = torch.nn.utils.rnn.pad_packed_sequence({padding})"

    def _add_module(self, stack: Stack, width: int) -> None:
        index, layer = stack[0]
        module = call(
            f"torch.nn.{layer.cell.upper()}",
            width,
            **_arguments(layer)[1],
            num_layers=len(stack) if len(stack) > 1 else None,
            batch_first=self.batch_first or None,
            bias=layer.directions[0].bias is not None,
            dropout=0.5 if self.has(F.DROPOUT) else None,
        )
        self.modules.append(f"self.layer{index} = {module}")
        self.parameters |= stack_parameters(stack)

    def _call_stack(self, stack: Stack, flow: str) -> list[str]:
        names = {kind: [f"{kind}{index}" for index, _ in stack] for kind in stack[0][1].initial}
        if len(stack) == 1:
            given = [parts[0] for parts in names.values()]
            returned, splitting = list(map(final, given)), []
        else:
            given = [f"torch.cat([{', '.join(parts)}])" for parts in names.values()]
            returned = list(names)
            splitting = [
                f"{', '.join(map(final, parts))} = {kind}.chunk({len(stack)})"
                for kind, parts in names.items()
            ]
        return [
            *self.run_stack(stack, flow, given if self.takes_state else [], returned),
            *splitting,
        ]

    def run_stack(
        self, stack: Stack, flow: str, given: list[str], returned: list[str]
    ) -> list[str]:
        """Code that runs a module on `flow` and any `given` states, and binds the results."""
        arguments = f"{flow}, {_grouped(given)}" if given else flow
        return [f"{flow}, {_grouped(returned)} = self.layer{stack[0][0]}({arguments})"]


class StaticTorchBuilder(TorchBuilder):
    """For a runtime that plans its memory ahead, so that no cache may grow."""

    assumes = (F.PREALLOCATED,)

    def growing_axis(self, state: State, part: str) -> None:
        """Not even a cache that is only read."""


class TorchFactoryBuilder(TorchBuilder):
    """`model` is a function that builds the module, given torch or something in its place."""

    stage = attrs.evolve(
        TorchBuilder.stage,
        limits=(*TorchBuilder.stage.limits, *lacks("seqfuzz converts only layers", F.MEMORY)),
        versions=(),
        switches=_SHAPES,
        offers=(),
    )
    imports = ()

    def write(self) -> None:
        super().write()
        lines = "\n".join([*self.lines, "return model"]).replace("\n\n\n", "\n\n")
        self.lines = ["def model(torch):", textwrap.indent(lines, "    ")]

    def squeezed(self, axis: int, rank: int) -> str:
        """pytorch-to-returnn's tensors have no such method."""
        return f"x[{', '.join('0' if position == axis else ':' for position in range(rank))}]"


def _arguments(layer: Recurrent) -> tuple[object, dict[str, object]]:
    """What the layers of one module have in common: their kind, and the keywords for it."""
    side = layer.directions[0]
    return (layer.cell, side.bias is None), {
        "hidden_size": layer.hidden_size,
        "proj_size": None if side.projection is None else layer.output_size,
        "nonlinearity": "relu" if layer.activations(side)[0].function is Function.RELU else None,
        "bidirectional": layer.backward is not None or None,
    }


def _grouped(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def stack_parameters(stack: Stack) -> Tensors:
    parameters: Tensors = {}
    for depth, (_, layer) in enumerate(stack):
        for side, suffix in zip(layer.directions, ("", "_reverse"), strict=False):
            gated = {"weight_ih": side.input, "weight_hh": side.recurrent}
            if side.bias is not None:
                gated |= {"bias_ih": side.bias[0], "bias_hh": side.bias[1]}
            arrays = {name: stack_gates(v, layer.cell, TORCH_GATES) for name, v in gated.items()}
            if side.projection is not None:
                arrays["weight_hr"] = side.projection
            for name, values in arrays.items():
                parameters[f"layer{stack[0][0]}.{name}_l{depth}{suffix}"] = values
    return parameters
