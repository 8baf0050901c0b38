"""Activation functions, with ONNX's parameters and defaults."""

from enum import StrEnum

import attrs


class Function(StrEnum):
    TANH = "tanh"
    SIGMOID = "sigmoid"
    RELU = "relu"
    LINEAR = "linear"
    SOFTSIGN = "softsign"
    SOFTPLUS = "softplus"
    ELU = "elu"
    LEAKY_RELU = "leaky_relu"
    THRESHOLDED_RELU = "thresholded_relu"
    HARD_SIGMOID = "hard_sigmoid"
    AFFINE = "affine"
    SCALED_TANH = "scaled_tanh"


DEFAULT_PARAMETERS: dict[Function, tuple[float, ...]] = {
    Function.ELU: (1.0,),
    Function.LEAKY_RELU: (0.01,),
    Function.THRESHOLDED_RELU: (1.0,),
    Function.HARD_SIGMOID: (0.2, 0.5),
}

# Affine and ScaledTanh are no longer ONNX operators, so the spec gives them no defaults.
PARAMETER_COUNT: dict[Function, int] = {
    **dict.fromkeys(Function, 0),
    **{function: len(values) for function, values in DEFAULT_PARAMETERS.items()},
    Function.AFFINE: 2,
    Function.SCALED_TANH: 2,
}


@attrs.frozen
class Activation:
    """A function with its alpha and beta. No `parameters` leaves them to their defaults."""

    function: Function
    parameters: tuple[float, ...] = ()

    @property
    def uses_defaults(self) -> bool:
        return not self.parameters and self.function in DEFAULT_PARAMETERS

    @property
    def effective_parameters(self) -> tuple[float, ...]:
        return self.parameters or DEFAULT_PARAMETERS.get(self.function, ())

    def describe(self) -> str:
        parameters = ", ".join(f"{value:g}" for value in self.parameters)
        return self.function + (f"({parameters})" if parameters else "")

    def like(self, function: Function) -> "Activation":
        """With that function, if it can be spelled alike: bare, by default, or in full."""
        count = PARAMETER_COUNT[function]
        if self.parameters:
            return Activation(function, (self.parameters * 2)[:count]) if count else self
        alike = function in DEFAULT_PARAMETERS if self.uses_defaults else count == 0
        return Activation(function) if alike else self
