"""Writing the inputs and layers of a Functional Keras model."""

from collections.abc import Iterator

from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.data.case import Case, State
from seqfuzz.strategies.features import F, Features


class KerasModel(Builder):
    operations = "keras.ops"

    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        super().__init__(case, switches, state_ports)
        self.inputs: list[str] = []
        self.states: dict[str, str] = {}  # The code of each state's variable.
        self.dtype = None if case.model.dtype is DType.FLOAT32 else case.model.dtype.value

    def input(self, name: str, shape: tuple[int | None, ...], dtype: str) -> str:
        self.inputs.append(name)
        batch = None if self.has(F.DYNAMIC_BATCH) else self.case.model.input_shape[self.batch_first]
        declared = call("keras.Input", shape, batch_size=batch, dtype=dtype, name=name)
        self.lines.append(f"{name} = {declared}")
        return name

    def feed_state(self, state: State) -> None:
        for name, values in self.initial(state).items():
            self.fed[name] = values
            self.input(name, values.shape[1:], self.case.model.dtype.carrier)

    def layer(self, kind: str, *arguments: object, **given: object) -> str:
        return call(f"keras.layers.{kind}", *arguments, **given, dtype=self.dtype)

    def apply(
        self, variable: str, made: str, flow: str, result: str, **weights: Array | None
    ) -> Iterator[str]:
        """Lines that make a layer, call it, and set those of the weights that are given."""
        arrays = (self.array(f"{variable}_{n}", v) for n, v in weights.items() if v is not None)
        yield f"{variable} = {made}"
        yield f"{result} = {variable}({flow})"
        yield f"{variable}.set_weights([{', '.join(arrays)}])"
