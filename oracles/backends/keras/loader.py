"""A .keras file or a factory's Keras model, on any backend."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.streams import weight_shaker
from seqfuzz.strategies.arrays import Array

if TYPE_CHECKING:
    import keras


def with_names(model: Any) -> Any:
    """The model as one that takes and returns dicts."""
    if not isinstance(model, keras.Model):
        raise NotImplementedError(f"a {type(model).__name__} is neither torch's nor Keras 3's")
    if not getattr(model, "inputs", None):
        raise NotImplementedError("it has no inputs of its own. Wrap it in a functional model.")
    inputs = {
        x.name: keras.Input(None, None, x.dtype, batch_shape=x.shape, name=x.name)
        for x in model.inputs
    }
    given = list(inputs.values())
    is_nested = keras.tree.is_nested(getattr(model, "_inputs_struct", None))
    results = model(keras.tree.pack_sequence_as(model.input, given) if is_nested else given[0])
    outputs = {}
    for path, result in keras.tree.flatten_with_path(results):
        name = "_".join(map(str, path if isinstance(results, dict) else ("output", *path)))
        outputs[name + "_out" * (name in inputs)] = keras.layers.Identity(name=f"{name}_")(result)
    return keras.Model(inputs, outputs)


def stateful_layers(model: Any) -> list[Any]:
    layers = model._flatten_layers(include_self=False)
    return [x for x in layers if isinstance(x, keras.layers.RNN) and x.stateful]


def variables_of(model: Any) -> dict[str, Any]:
    return {
        f"{layer.name}.{index}": state
        for layer in stateful_layers(model)
        for index, state in enumerate(keras.tree.flatten(layer.states))
    }


class Called:
    def __init__(self, model: Any, run: Any) -> None:
        self.model, self.run = model, run

    def infer(self, feeds: Tensors) -> Tensors:
        return {name: keras.ops.convert_to_numpy(y) for name, y in self.run(feeds).items()}

    def query(self) -> Tensors:
        return {name: state.numpy().copy() for name, state in variables_of(self.model).items()}

    def set(self, name: str, value: Array) -> None:
        variables_of(self.model)[name].assign(value)

    def reset_all(self) -> None:
        for layer in stateful_layers(self.model):
            layer.reset_state()


def describe(model: Any) -> dict[str, Any]:
    def ports(tensors: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            {"name": name, "dtype": x.dtype, "shape": [x.shape[0] or "batch", *x.shape[1:]]}
            for name, x in tensors.items()
        ]

    layers = model._flatten_layers()
    types = {layer.compute_dtype for layer in layers}
    types |= {"int8" for layer in layers if layer.dtype_policy.quantization_mode}
    return {
        "inputs": ports(model.input),
        "outputs": ports(model.output),
        "variables": list(variables_of(model)),
        "rounding": next((t for t in ("int8", "bfloat16", "float16") if t in types), "float32"),
    }


def shaken(model: Any, weights: list[Any], level: float) -> Any:
    """The model with noise on the weights, which are its first ones."""
    shake = weight_shaker(level)
    for variable, values in zip(model.trainable_weights or model.weights, weights):
        if values.dtype.kind == "f":
            variable.assign(shake(values))
    return model


def weights_of(model: Any) -> list[Any]:
    return [variable.numpy().copy() for variable in model.trainable_weights or model.weights]
