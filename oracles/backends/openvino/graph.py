"""Writing the parameters, constants and variables of an OpenVINO model."""

from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.memory import Memory
from seqfuzz.strategies.data.case import Case, State, final
from seqfuzz.strategies.features import F, Features


class OpenVinoGraph(Builder):
    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        super().__init__(case, switches, state_ports)
        self.parameters: list[str] = []
        self.results: dict[str, str] = {}
        self.sinks: list[str] = []
        self.type = f"np.{case.model.dtype.carrier}"
        self._bfloat16 = case.model.dtype is DType.BFLOAT16

    def bind(self, name: str, code: str) -> str:
        self.lines.append(f"{name} = {code}")
        return name

    def parameter(self, name: str, shape: list[int], dtype: str) -> str:
        self.parameters.append(name)
        return self.bind(name, call("ops.parameter", shape, dtype, name=name))

    def narrow(self, code: str) -> str:
        return f'ops.convert({code}, "bf16")' if self._bfloat16 else code

    def widen(self, code: str) -> str:
        return f'ops.convert({code}, "f32")' if self._bfloat16 else code

    def scalar(self, value: float) -> str:
        number = "-np.inf" if value == float("-inf") else value
        return self.narrow(f"np.array({number}, {self.type})")

    def rms_normalised(self, flow: str, epsilon: float) -> str:
        mean = f"ops.reduce_mean(ops.power({flow}, {self.scalar(2)}), [-1], True)"
        root = f"ops.sqrt(ops.add({mean}, {self.scalar(epsilon)}))"
        return f"ops.multiply({flow}, ops.power({root}, {self.scalar(-1)}))"

    def weights(self, name: str, values: Array) -> str:
        return self.narrow(self._values(name, self.typed(values), self.has(F.FED_WEIGHTS)))

    def _values(self, name: str, values: Array, fed: bool) -> str:
        (self.fed if fed else self.arrays)[name] = values
        return self.parameter(name, list(values.shape), f"np.{values.dtype}") if fed else name

    def read(self, state: State) -> list[str]:
        """The value of each part of the state, at the start of an inference."""
        parts = self.initial(state).items()
        read = ((self._read(state, name, values), values) for name, values in parts)
        return [code if self._is_count(values) else self.narrow(code) for code, values in read]

    def _is_count(self, part: Array) -> bool:
        return bool(part.dtype != self.case.model.dtype.carrier)

    def _read(self, state: State, name: str, initial: Array) -> str:
        if not self.has(F.STATEFUL):
            if state.given is None and self.has(F.DYNAMIC_BATCH):
                return self.bind(name, self._zeros(initial))
            return self._values(name, initial, fed=self.has(F.FED_STATE))
        if name.startswith("tokens"):  # As exporters have it: an input, with the new steps too.
            self.masks[name] = initial
            return self.parameter(
                name, [-1 if self.has(F.DYNAMIC_BATCH) else len(initial), 1, -1], "np.int32"
            )
        shape, given, dtype = list(initial.shape), [], f"np.{initial.dtype}"
        if state.given is not None:
            given = [self._initialiser(f"{name}_initial", initial)]
        if (growing := self.growing_axis(state, name)) is not None:
            shape[growing] = -1
            zeros = f"np.zeros({initial.shape}, {dtype})"
            if self.has(F.DYNAMIC_BATCH) and not isinstance(state.block, Memory):
                shape[0], zeros = -1, self._zeros(initial)
            given = given or [zeros]
        declared = f"ov.PartialShape({shape})"
        return self.bind(name, call("ops.read_value", *given, repr(name), dtype, declared))

    def _zeros(self, like: Array) -> str:
        shape = f"ops.concat([batch, np.int32({list(like.shape[1:])})], 0)"
        return f"ops.broadcast(np.zeros((), np.{like.dtype}), {shape})"

    def _initialiser(self, name: str, initial: Array) -> str:
        if self.has(F.COMPUTED_INITIALISER):
            return f"ops.negative({self._values(f'minus_{name}', -initial, fed=True)})"
        return self._values(name, initial, fed=self.has(F.FED_INITIALISER))

    def assign(self, name: str, node: str) -> None:
        """Make `node`, which has the variable's type, the state's next value."""
        self.results[final(name)] = node
        if self.has(F.STATEFUL):
            self.sinks.append(self.bind(f"assign_{name}", f'ops.assign({node}, "{name}")'))
