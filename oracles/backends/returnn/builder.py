"""A RETURNN net dict. Its axes have names and no order, so each output states the one wanted."""

import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, mapping, no_code_for, per_direction, stack_gates
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.protocol.block import Feedforward
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Gate, Recurrent, Weights
from seqfuzz.strategies.blocks.reshaping import Reshaping, Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.data.case import OUTPUT, final
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.features import F

VANILLA_GATES = (Gate.CANDIDATE, Gate.INPUT, Gate.FORGET, Gate.OUTPUT)
STANDARD_GATES = (Gate.INPUT, Gate.CANDIDATE, Gate.FORGET, Gate.OUTPUT)

# For TensorFlow's cells: each variable scope, with the gates of its kernel and bias.
_SCOPES: dict[str, dict[str, tuple[Gate, ...]]] = {
    "standardlstm": {"lstm_cell": STANDARD_GATES},
    "gru": {"gru_cell/gates": (Gate.RESET, Gate.UPDATE), "gru_cell/candidate": (Gate.CANDIDATE,)},
    "basicrnn": {"basic_rnn_cell": (Gate.CANDIDATE,)},
}
_UNITS = {Cell.LSTM: "vanillalstm", Cell.GRU: "gru", Cell.RNN: "basicrnn"}


class ReturnnBuilder(Builder):
    """Binds the net dict `model`, its `inputs` and `weights`, and the axes of its `outputs`."""

    stage = Stage(
        "returnn",
        modules=("tensorflow", "tree", "returnn.tf.network", "returnn.tf.layers.rec"),
        cpu_only=True,
        limits=(
            *lacks("a net dict has no memory block", F.MEMORY),
            *lacks(
                "RETURNN's plain units have no such option",
                *(F.PROJECTION, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.ACTIVATIONS),
                F.LINEAR_BEFORE_RESET,
            ),
            *lacks("RETURNN pads by lengths, up to the longest", F.MASK, F.ALL_SHORT, F.ZERO_TIME),
            *lacks("padded frames are masked with zeros", F.REPEAT_PADDING),
            *lacks("RETURNN's units are float32", F.HALF, F.FLOAT64),
            *lacks("a dimension must be positive", F.ZERO_INPUT, F.ZERO_HIDDEN),
        ),
        switches=(F.BATCH_FIRST, F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.STANDARD_LSTM),
    )
    imports = ()
    is_tested = False

    def write(self) -> None:
        model = self.case.model
        self._weights: dict[str, str] = {}
        self._axes: tuple[str, ...] = ("T", "B", "F")
        x: dict[str, object] = {"dim": model.input_shape[-1]}
        if model.vocabulary:
            x = {"dim": model.vocabulary, "sparse": True}
        x |= {"batch_dim_axis": int(not self.batch_first), "time_dim_axis": int(self.batch_first)}
        self._inputs = {"x": x}
        self.lines.append("model = {")
        flow = "data:x"
        for index, block in enumerate(model.blocks):
            if isinstance(block, Recurrent):
                flow = self._recurrent(index, block, flow)
            elif isinstance(block, Feedforward):
                flow = self._feedforward(f"layer{index}", block, flow)
        self._layer(OUTPUT, "copy", flow)
        self.outputs = self.returned
        first, second, *rest = self._axes
        sequence = [second, first, *rest] if self.swapped(len(model.blocks)) else list(self._axes)
        axes = {name: sequence if name == OUTPUT else ["B", "F"] for name in self.outputs}
        self.lines += ["}", f"inputs = {self._inputs}", f"outputs = {axes}"]
        self.lines = [line.replace("'", '"') for line in self.lines]
        self.lines.append(f"weights = {mapping(self._weights)}")

    def feeds(self, infer: Infer) -> Tensors:
        lengths = infer.valid.sum(axis=0).astype(np.int32)
        return {"x": self.input_values(infer.x), "lengths": lengths}

    def present(self, name: str, values: Array) -> Tensors:
        if name == OUTPUT:
            return {name: self.output_values(values)}
        state = name.partition("_")[0]
        parts = [part + name.removeprefix(state) for part in per_direction(state, len(values))]
        return dict(zip(parts, values, strict=True))

    def _layer(self, name: str, kind: str, source: str | list[str], **given: object) -> str:
        self.lines.append(f"    {name!r}: { {'class': kind, 'from': source, **given} },")
        return name

    def _load(self, layer: str, parameters: Tensors) -> None:
        for name, values in parameters.items():
            variable = f"{layer}_{name}".replace("/", "_")
            self._weights[f"{layer} {name}"] = self.array(variable, values)

    def _feedforward(self, name: str, block: Feedforward, flow: str) -> str:
        axes = self._axes
        if isinstance(block, Reshaping):
            self._axes = block.move(axes, f"stag:{name}_expand_dims")
        match block:
            case Linear(weight, offset):
                self._load(name, {"W": weight.T} | ({} if offset is None else {"b": offset}))
                return self._layer(
                    name, "linear", flow, n_out=len(weight), with_bias=offset is not None
                )
            case Embedding(table):
                self._load(name, {"W": table})
                return self._layer(name, "linear", flow, n_out=table.shape[1], with_bias=False)
            case Unsqueeze():
                return self._layer(name, "expand_dims", flow, axis="spatial")
            case Squeeze(axis):
                return self._layer(name, "squeeze", flow, axis=axes[axis])
            case Transpose(first, second) if "F" in (axes[first], axes[second]):
                # "F" means the last static axis, so the features move only in the output.
                return flow
            case Transpose(first, second):
                return self._layer(name, "swap_axes", flow, axis1=axes[first], axis2=axes[second])
            case _:
                raise no_code_for(block)
        raise AssertionError(f"the stage does not offer {type(block).__name__}")

    def _recurrent(self, index: int, layer: Recurrent, flow: str) -> str:
        count = len(layer.directions)
        standard = layer.cell is Cell.LSTM and self.has(F.STANDARD_LSTM)
        unit = "standardlstm" if standard else _UNITS[layer.cell]
        takes_state = self.carried or any(given is not None for given in layer.initial.values())
        names = per_direction(f"rec{index}", count)
        for side, (name, weights) in enumerate(zip(names, layer.directions, strict=True)):
            states = {kind: per_direction(f"{kind}{index}", count)[side] for kind in layer.initial}
            given: dict[str, object] = {"unit": unit, "n_out": layer.hidden_size}
            given["direction"] = -1 if side or layer.forward is None else 1
            if standard:
                given["unit_opts"] = {"forget_bias": 0.0}
            if takes_state:
                sources = {kind: f"data:{state}" for kind, state in states.items()}
                given["initial_state"] = sources if len(sources) > 1 else sources["h"]
                declared: dict[str, object] = {"shape": (layer.hidden_size,), "time_dim_axis": None}
                self._inputs |= dict.fromkeys(states.values(), declared)
            self._layer(name, "rec", flow, **given)
            self._load(name, _parameters(layer, weights, unit))
            for kind, state in states.items():
                key = {"key": kind} if len(states) > 1 else {}
                self._layer(
                    final(state), "get_last_hidden_state", name, n_out=layer.hidden_size, **key
                )
        if takes_state and not self.carried:
            for kind in layer.initial:
                self.fed |= self.initial(self.case.model.states[f"{kind}{index}"])
        flow = names[0] if count == 1 else self._layer(f"both{index}", "copy", names)
        if all(infer.lengths is None for infer in self.case.infers):
            return flow
        # RETURNN leaves padded frames undefined.
        return self._layer(f"masked{index}", "seq_len_mask", flow, axis="T", mask_value=0.0)


def _parameters(layer: Recurrent, side: Weights, unit: str) -> Tensors:
    def stacked(values: Array, gates: tuple[Gate, ...]) -> Array:
        return stack_gates(values, layer.cell, {layer.cell: gates}).T

    bias = np.zeros((len(GATES[layer.cell]), layer.hidden_size))
    bias = bias if side.bias is None else side.bias.sum(axis=0)
    if unit not in _SCOPES:
        parts = {"W": side.input, "W_re": side.recurrent, "b": bias}
        return {name: stacked(values, VANILLA_GATES) for name, values in parts.items()}
    parts = {"kernel": np.concatenate([side.input, side.recurrent], axis=-1), "bias": bias}
    return {
        f"{scope}/{name}": stacked(values, gates)
        for scope, gates in _SCOPES[unit].items()
        for name, values in parts.items()
    }
