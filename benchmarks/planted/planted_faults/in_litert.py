"""Faults in LiteRT."""

from typing import Any

import numpy as np

from . import around, fault

in_litert = fault("flatbuffer/litert")


@in_litert
def integer_state_is_reset_to_zero_and_not_its_zero_point(litert: Any) -> None:
    @around(litert.Interpreter, "reset_all_variables")
    def _(real: Any, interpreter: Any) -> None:
        real(interpreter)
        for name, end in interpreter.get_signature_runner().get_output_details().items():
            if name != "y":
                interpreter.set_tensor(end["index"], np.zeros(end["shape"], end["dtype"]))


@in_litert
def input_is_clamped_to_a_symmetric_range(litert: Any) -> None:
    @around(litert.SignatureRunner, "__call__")
    def _(real: Any, runner: Any, **feeds: Any) -> Any:
        narrow = {n: v.clip(-100, 100) if v.dtype == np.int8 else v for n, v in feeds.items()}
        return real(runner, **narrow)
