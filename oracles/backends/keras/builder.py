"""A Functional Keras model. It is batch first, and each direction has states of its own."""

import itertools
from typing import ClassVar

import attrs
import numpy as np

from seqfuzz.oracles.backends.keras.mixers import write_mixer
from seqfuzz.oracles.backends.keras.model import KerasModel
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import (
    GENERAL_OPERATIONS,
    SIDES,
    call,
    mapping,
    no_code_for,
    per_direction,
    registered,
    stack_gates,
)
from seqfuzz.oracles.stages.stage import AFTER_A_COLON, FIRST_LINE, Stage, lacks, lacks_together
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.normalisation import Normalisation
from seqfuzz.strategies.blocks.protocol.block import Feedforward, Mixer
from seqfuzz.strategies.blocks.recurrent import Cell, Gate, GateOrder, Recurrent, Weights
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.blocks.residual import Residual
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import OUTPUT, Case, final
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F, Features

KERAS_GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.UPDATE, Gate.RESET, Gate.CANDIDATE),
    Cell.LSTM: (Gate.INPUT, Gate.FORGET, Gate.CANDIDATE, Gate.OUTPUT),
}

_CLASSES = {Cell.RNN: "SimpleRNN", Cell.GRU: "GRU", Cell.LSTM: "LSTM"}
_SWITCHES = (
    *(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.UNROLL),
    *(F.CELL_LAYER, F.CELL_LIST, F.MASKING_LAYER, F.DROPOUT),
)
# Each layer that an exception passes puts a line in front.
_LAYER = "Exception encountered when calling.*"
_CAUSE = (
    rf"({_LAYER})\s+(?:(?:\x1b\[1m)?{_LAYER}\s+)*(?:\x1b\[1m)?([^\n\x1b]+){AFTER_A_COLON}"
    rf"|{FIRST_LINE}"
)


class KerasBuilder(KerasModel):
    stage = Stage(
        "keras",
        modules=("keras",),
        versions=("keras>=3",),
        limits=(
            *lacks("Keras has no memory block", F.MEMORY),
            *lacks("dot_product_attention has no such argument", F.WINDOW, F.SOFTCAP, F.VALUE_SIZE),
            *lacks("Keras keeps no cache", F.CHUNKED),
            *lacks_together("Conv1D has a stride or a dilation", F.STRIDES, F.DILATED),
            *lacks_together("Keras keeps no cache", F.ATTENTION, F.STATEFUL),
            *lacks_together("Keras keeps no cache", F.ATTENTION, F.INITIAL_STATE),
            *lacks_together("Keras keeps no buffer", F.CONVOLUTION, F.STATEFUL),
            *lacks(
                "Keras's recurrent layers have no such argument",
                *(F.PROJECTION, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.SPLIT_ACTIVATIONS),
            ),
            *lacks(
                "Keras has no activation by name with ONNX's parameters",
                *(F.GIVEN_PARAMETERS, F.LEAKY_RELU, F.THRESHOLDED_RELU, F.HARD_SIGMOID),
            ),
            *lacks_together("a stateful layer starts from zero", F.STATEFUL, F.INITIAL_STATE),
            *lacks_together("a stateful layer needs a static batch", F.STATEFUL, F.DYNAMIC_BATCH),
            *lacks_together("unrolling needs a static time axis", F.UNROLL, F.DYNAMIC_TIME),
            *lacks_together("unrolling is meant for short sequences only", F.UNROLL, F.LONG),
            *lacks_together("seqfuzz's own cell cannot be saved", F.STATE_SPACE, F.RELOADED),
            *lacks_together("Bidirectional pads with zeros", F.BIDIRECTIONAL, F.REPEAT_PADDING),
            *lacks_together("Masking hides a step without features", F.MASKING_LAYER, F.ZERO_INPUT),
            *lacks_together(
                "go_backwards leaves its output reversed, and flipping it drops the attached mask",
                *(F.REVERSE, F.STACKED, F.MASKING_LAYER),
            ),
        ),
        switches=(*_SWITCHES, F.ATTENTION_LAYER, F.WITH_SCORES, F.RELOADED),
        offers=(*registered(write_mixer), *GENERAL_OPERATIONS, F.STRIDES),
        cause=_CAUSE,
    )
    imports: ClassVar[tuple[str, ...]] = ("import keras",)
    holds_state = True
    is_state = True
    flatten = "keras.tree.flatten"
    flip = "keras.ops.flip(y, axis=1)"

    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        super().__init__(case, switches, state_ports)
        self._padded = F.PADDING in features_of(case)
        # Masking hides the steps that equal this, so no step that counts may.
        counted = [infer.x[infer.valid] for infer in case.infers]
        self._mask_value = next(
            float(value)
            for value in itertools.count()
            if not any(x.size and (x == value).all(axis=-1).any() for x in counted)
        )

    def write(self) -> None:
        model = self.case.model
        time = None if self.has(F.DYNAMIC_TIME) else model.input_shape[not self.batch_first]
        if model.vocabulary:
            flow = self.input("x", (time,), "int32")
        else:
            flow = self.input("x", (time, model.input_shape[2]), model.dtype.carrier)
        if self.has(F.MASKING_LAYER):
            masking = call("keras.layers.Masking", self._mask_value, dtype=self.dtype)
            self.lines.append(f"y = {masking}(x)")
            flow = "y"
        elif self._padded:
            self.input("mask", (time,), "bool")
        if self.has(F.CELL_LIST):
            self._cell_list(flow)
        else:
            self._blocks(flow)
        self.outputs = self.exposed
        inputs, outputs = (mapping({n: n for n in names}) for names in (self.inputs, self.outputs))
        self.lines.append(f"model = keras.Model({inputs}, {outputs})")
        if self.has(F.RELOADED):
            self._reload()
        if self.has(F.STATEFUL):
            self.lines.append(f"states = {mapping(self.states)}")

    def _reload(self) -> None:
        self.lines += [
            "import tempfile",
            'with tempfile.NamedTemporaryFile(suffix=".keras") as file:',
            "    model.save(file.name)",
            "    model = keras.models.load_model(file.name)",
        ]
        layers = dict.fromkeys(code.partition(".")[0] for code in self.states.values())
        for layer in layers if self.has(F.STATEFUL) else ():
            self.lines.append(f"{layer} = model.get_layer({layer}.name)")

    @property
    def batch_first(self) -> bool:
        return self.case.model.is_timed

    def feeds(self, infer: Infer) -> Tensors:
        if self.has(F.MASKING_LAYER):
            masked = np.where(infer.valid[..., None], infer.x, self._mask_value)
            return {"x": self.input_values(masked)}
        mask = {"mask": np.ascontiguousarray(infer.valid.T)} if self._padded else {}
        return {"x": self.input_values(infer.x), **mask}

    def present(self, name: str, values: Array) -> Tensors:
        if name == OUTPUT:
            return {name: self.output_values(values)}
        return dict(zip(per_direction(name, len(values)), values, strict=True))

    def present_mixer(self, name: str, mixer: Mixer, values: Array) -> Tensors:
        parts = super().present_mixer(name, mixer, values)
        if isinstance(mixer, StateSpace):
            return {name: parts[name].reshape(values.shape[1], mixer.decay.size)}
        return parts

    def _blocks(self, flow: str) -> None:
        for index, block, given in self.case.model.walk():
            if self.swaps_before(index):
                self.lines.append(f"y = {self.operations}.transpose({flow}, [1, 0, 2])")
                flow = "y"
            if index in self.case.model.shortcuts:
                self.lines.append(f"shortcut{index} = {flow}")
            if isinstance(block, Recurrent):
                self._layer(index, block, flow)
            elif isinstance(block, Mixer):
                if (state := self.case.model.state_of(index)).given is not None:
                    self.feed_state(state)
                self.lines += [*write_mixer(block, self, state, flow)]
            elif isinstance(block, Feedforward):
                self._feedforward(index, block, flow, len(given))
            flow = "y"

    def _feedforward(self, index: int, block: Feedforward, flow: str, rank: int) -> None:
        def apply(made: str, **weights: Array | None) -> None:
            self.lines += self.apply(f"layer{index}", made, flow, "y", **weights)

        match block:
            case Linear(weight, offset):
                made = self.layer("Dense", len(weight), use_bias=offset is not None)
                apply(made, kernel=weight.T, bias=offset)
            case Embedding(table):
                apply(self.layer("Embedding", *table.shape), table=table)
            case Normalisation(gain, _, True, epsilon):
                apply(self.layer("RMSNormalization", epsilon=epsilon), gain=gain)
            case Normalisation(gain, shift, _, epsilon):
                made = self.layer("LayerNormalization", epsilon=epsilon, center=shift is not None)
                apply(made, gain=gain, shift=shift)
            case Residual(span):
                self.lines.append(f"y = {self.layer('Add')}([{flow}, shortcut{index - span}])")
            case Unsqueeze(axis):
                self.lines.append(f"y = {self.operations}.expand_dims({flow}, {axis})")
            case Squeeze(axis):
                self.lines.append(f"y = {self.operations}.squeeze({flow}, {axis})")
            case Transpose():
                order = block.permutation(rank)
                self.lines.append(f"y = {self.operations}.transpose({flow}, {order})")
            case _:
                raise no_code_for(block)

    def _cell_list(self, flow: str) -> None:
        """One RNN layer, which runs all the cells at each time step."""
        layers = self.case.model.of_kind(Recurrent)
        cells = [f"cell{index}" for index in range(len(layers))]
        for cell, layer in zip(cells, layers, strict=True):
            self.lines.append(f"{cell} = {self._cell(layer, layer.directions[0], 'Cell')}")
        arguments = self._layer_arguments(OUTPUT in self.case.outputs, backwards=False)
        made = call("keras.layers.RNN", f"[{', '.join(cells)}]", **arguments, dtype=self.dtype)
        results = call("layer", flow, *(["mask=mask"] if "mask" in self.inputs else []))
        names = ", ".join(dict.fromkeys([OUTPUT, *self.exposed]))
        self.lines += [f"layer = {made}", f"[{names}] = {self.flatten}({results})"]
        for index, (cell, layer) in enumerate(zip(cells, layers, strict=True)):
            weights = _weights(layer, layer.directions[0]).items()
            arrays = ", ".join(self.array(f"{name}{index}", values) for name, values in weights)
            self.lines.append(f"{cell}.set_weights([{arrays}])")

    def _layer(self, index: int, layer: Recurrent, flow: str) -> None:
        variable, count = f"layer{index}", len(layer.directions)
        sequences = index < len(self.case.model.blocks) - 1 or OUTPUT in self.case.outputs
        if count == 1:
            backwards = layer.forward is None
            made = self._direction(layer, layer.directions[0], sequences, backwards)
            self.lines.append(f"{variable} = {made}")
            owners = [variable]
        else:
            for name, side in zip(SIDES, layer.directions, strict=True):
                made = self._direction(layer, side, sequences, backwards=name == "backward")
                self.lines.append(f"{name} = {made}")
            wrapping = ("forward", "backward_layer=backward")
            made = call("keras.layers.Bidirectional", *wrapping, dtype=self.dtype)
            self.lines.append(f"{variable} = {made}")
            owners = [f"{variable}.{name}_layer" for name in SIDES]

        # Keras lists the forward layer's states, then the backward layer's.
        def listed(pattern: str) -> list[str]:
            names = [per_direction(pattern.format(f"{k}{index}"), count) for k in layer.initial]
            return [name for side in zip(*names, strict=True) for name in side]

        arguments = [flow, *(["mask=mask"] if "mask" in self.inputs else [])]
        if any(given is not None for given in layer.initial.values()):
            for kind in layer.initial:
                self.feed_state(self.case.model.states[f"{kind}{index}"])
            arguments.append(f"initial_state=[{', '.join(listed('{}'))}]")
        results = ["y", *([] if self.has(F.SEQUENCE_ONLY) else listed(final("{}")))]
        self.lines.append(f"{', '.join(results)} = {call(variable, *arguments)}")
        if layer.forward is None and sequences:
            self.lines.append(f"y = {self.flip}")

        held = [f"{owner}.states[{i}]" for owner in owners for i in range(len(layer.initial))]
        self.states |= zip(listed("{}"), held, strict=True)
        for position, (owner, side) in enumerate(zip(owners, layer.directions, strict=True)):
            weights = [
                self.array(per_direction(f"{name}{index}", count)[position], values)
                for name, values in _weights(layer, side).items()
            ]
            self.lines.append(f"{owner}.cell.set_weights([{', '.join(weights)}])")

    def _direction(self, layer: Recurrent, side: Weights, sequences: bool, backwards: bool) -> str:
        arguments = self._layer_arguments(sequences, backwards)
        if not self.has(F.CELL_LAYER):
            return self._cell(layer, side, "", **arguments)
        return call(
            "keras.layers.RNN", self._cell(layer, side, "Cell"), **arguments, dtype=self.dtype
        )

    def _cell(self, layer: Recurrent, side: Weights, suffix: str, **of_layer: object) -> str:
        chosen = [activation.function.value for activation in side.activations]
        return call(
            f"keras.layers.{_CLASSES[layer.cell]}{suffix}",
            layer.hidden_size,
            activation=chosen[-1] if chosen else None,
            recurrent_activation=chosen[0] if len(chosen) > 1 else None,
            use_bias=False if side.bias is None else None,
            reset_after=layer.linear_before_reset if layer.cell is Cell.GRU else None,
            dropout=0.5 if self.has(F.DROPOUT) else None,
            recurrent_dropout=0.5 if self.has(F.DROPOUT) else None,
            # The defaults cost a QR decomposition, and on JAX a compilation for each shape.
            kernel_initializer="zeros",
            recurrent_initializer="zeros",
            dtype=self.dtype,
            **of_layer,
        )

    def _layer_arguments(self, sequences: bool, backwards: bool) -> dict[str, object]:
        return {
            "return_sequences": sequences or None,
            "return_state": not self.has(F.SEQUENCE_ONLY) or None,
            "go_backwards": backwards or None,
            "stateful": self.has(F.STATEFUL) or None,
            "unroll": self.has(F.UNROLL) or None,
            "zero_output_for_mask": (self._padded and not self.has(F.REPEAT_PADDING)) or None,
        }


class TfKerasBuilder(KerasBuilder):
    """Keras 2, which lives on as tf-keras."""

    stage = attrs.evolve(
        KerasBuilder.stage,
        name="tf-keras",
        modules=("tensorflow", "tf_keras"),
        versions=(),
        switches=_SWITCHES,
        limits=(
            *KerasBuilder.stage.limits,
            *lacks("tf-keras has no such operation", F.ATTENTION, F.RMS_NORM),
            *lacks_together(
                "numpy has no bfloat16, and tf-keras does not cast a state",
                F.BFLOAT16,
                F.INITIAL_STATE,
            ),
        ),
    )
    imports = ("import tensorflow as tf", "import tf_keras as keras")
    operations = "tf"
    flatten = "tf.nest.flatten"
    flip = "tf.reverse(y, [1])"


def _weights(layer: Recurrent, side: Weights) -> Tensors:
    def stacked(values: Array) -> Array:
        return stack_gates(values, layer.cell, KERAS_GATES)

    weights = {"kernel": stacked(side.input).T, "recurrent": stacked(side.recurrent).T}
    if side.bias is not None:
        both = np.stack([*map(stacked, side.bias)])
        weights["bias"] = both if layer.linear_before_reset else both.sum(axis=0)
    return weights
