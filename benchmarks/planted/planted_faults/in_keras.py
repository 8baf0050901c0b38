"""Faults in Keras."""

from typing import Any

from . import around, fault

in_keras = fault("keras")


@in_keras
def backward_layer_is_not_reset(keras: Any) -> None:
    @around(keras.layers.Bidirectional, "reset_state")
    def _(real: Any, layer: Any) -> None:
        layer.forward_layer.reset_state()


@in_keras
def backward_pass_reads_the_mask_forwards(keras: Any) -> None:
    @around(keras.layers.RNN, "inner_loop")
    def _(real: Any, layer: Any, sequences: Any, initial_state: Any, mask: Any, **rest: Any) -> Any:
        if layer.go_backwards and mask is not None:
            mask = keras.ops.flip(mask, axis=1)
        return real(layer, sequences, initial_state, mask, **rest)
