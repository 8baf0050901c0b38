"""Caffe2's InferenceLSTM: as an operator in a workspace, and through torch.ops."""

import itertools

import attrs
import numpy as np

from seqfuzz.oracles.backends.torch.builder import Stack, TorchBuilder, stack_parameters
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call, mapping, no_code_for
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.protocol.block import Block, Feedforward
from seqfuzz.strategies.blocks.recurrent import Recurrent
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.data.case import OUTPUT, final
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.features import F

STAGE = Stage(
    "caffe2",
    modules=("torch", "caffe2.python.workspace"),
    versions=("torch<1.11",),  # Later releases dropped the operator.
    legacy=True,
    cpu_only=True,
    limits=(
        *lacks("InferenceLSTM is Caffe2's one inference layer", F.RNN, F.GRU, F.MEMORY),
        *lacks(
            "InferenceLSTM has no such argument",
            *(F.REVERSE, F.PROJECTION, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.ACTIVATIONS),
            F.PADDING,
        ),
        *lacks("InferenceLSTM takes only float32", F.HALF, F.FLOAT64),
    ),
    switches=(F.BATCH_FIRST, F.DYNAMIC_TIME, F.DYNAMIC_BATCH),
)


def _arguments(stack: Stack, batch_first: bool) -> dict[str, object]:
    layer = stack[0][1]
    return {
        "num_layers": len(stack),
        "has_biases": layer.directions[0].bias is not None,
        "batch_first": batch_first,
        "bidirectional": layer.backward is not None,
    }


def _kind(item: tuple[int, Block]) -> object:
    """Equal for neighbours that one operator runs."""
    index, block = item
    if not isinstance(block, Recurrent):
        return index
    return block.hidden_size, block.direction, block.directions[0].bias is None


class Caffe2Builder(Builder):
    """`model` is a list of operators, and `weights` the blobs that they need."""

    stage = STAGE
    imports = ("from caffe2.python import core",)
    is_tested = False

    def write(self) -> None:
        self._weights: dict[str, str] = {}
        blocks = self.case.model.blocks
        ranks = [len(shape) for _, _, shape in self.case.model.walk()]
        self.lines.append("model = [")
        flow = "x"
        for _, alike in itertools.groupby(enumerate(blocks), _kind):
            group = list(alike)
            (index, block), end = group[0], group[-1][0] + 1
            result = OUTPUT if end == len(blocks) else f"x{end}"
            if self.swaps_before(index):
                flow = self._operator("Transpose", [flow], [f"swapped{index}"], axes=[1, 0, 2])
            if isinstance(block, Feedforward):
                self._feedforward(index, block, [flow, result], ranks[index])
            else:
                self._stack([(i, b) for i, b in group if isinstance(b, Recurrent)], flow, result)
            flow = result
        self.lines += ["]", f"weights = {mapping(self._weights)}"]
        self.outputs = self.returned

    def feeds(self, infer: Infer) -> Tensors:
        """The operator has no default for a state, so a zero one is fed at the input's size."""
        model = attrs.evolve(self.case.model, input_shape=infer.x.shape)
        states = {} if self.carried else model.states
        return super().feeds(infer) | {n: self.typed(s.initial) for n, s in states.items()}

    def present(self, name: str, values: Array) -> Tensors:
        return {name: self.output_values(values) if name == OUTPUT else values}

    def _operator(self, kind: str, inputs: list[str], outputs: list[str], **given: object) -> str:
        self.lines.append(
            f"    {call('core.CreateOperator', repr(kind), inputs, outputs, **given)},"
        )
        return outputs[0]

    def _blob(self, name: str, values: Array) -> str:
        self._weights[name] = self.array(name, values)
        return name

    def _feedforward(self, index: int, block: Feedforward, ends: list[str], rank: int) -> None:
        flow, result = ends[:1], ends[1:]
        match block:
            case Linear(weight, offset):
                offset = np.zeros(len(weight)) if offset is None else offset
                blobs = [self._blob(f"W{index}", weight), self._blob(f"B{index}", offset)]
                self._operator("FC", [*flow, *blobs], result, axis=rank - 1)
            case Embedding(table):
                self._operator("Gather", [self._blob("table", table), *flow], result)
            case Unsqueeze(axis):
                self._operator("ExpandDims", flow, result, dims=[axis])
            case Squeeze(axis):
                self._operator("Squeeze", flow, result, dims=[axis])
            case Transpose():
                self._operator("Transpose", flow, result, axes=block.permutation(rank))
            case _:
                raise no_code_for(block)

    def _stack(self, stack: Stack, flow: str, result: str) -> None:
        states = {kind: [f"{kind}{index}" for index, _ in stack] for kind in "hc"}
        joined = [parts[0] if len(stack) == 1 else "_".join(parts) for parts in states.values()]
        several = list(zip(joined, states.values(), strict=True)) if len(stack) > 1 else []
        for name, parts in several:
            self._operator("Concat", parts, [name, f"{name}_sizes"], axis=0)
        weights = [self._blob(n.replace(".", "_"), v) for n, v in stack_parameters(stack).items()]
        self._operator(
            "InferenceLSTM",
            [flow, *joined, *weights],
            [result, *map(final, joined)],
            **_arguments(stack, self.batch_first),
        )
        for name, parts in several:
            self._operator("Split", [final(name)], [*map(final, parts)], axis=0)


class Caffe2TorchBuilder(TorchBuilder):
    """A torch module whose LSTM modules only hold the weights for the operator."""

    stage = STAGE

    def run_stack(
        self, stack: Stack, flow: str, given: list[str], returned: list[str]
    ) -> list[str]:
        index, layer = stack[0]
        rows = len(stack) * len(layer.directions)
        zeros = f"torch.zeros({rows}, x.shape[{int(not self.batch_first)}], {layer.hidden_size})"
        tensors = [f"{flow}.contiguous()", *(given or [zeros] * 2)]
        arguments = _arguments(stack, self.batch_first).values()
        return [
            f"inputs = [{', '.join(tensors)}, *self.layer{index}.state_dict().values()]",
            f"{flow}, {', '.join(returned)} = "
            + call("torch.ops._caffe2.InferenceLSTM", "inputs", *arguments),
        ]
