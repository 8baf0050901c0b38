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

    def weights(self, name: str, values: Array) -> str:
        return self.narrow(self._values(name, values, self.has(F.FED_WEIGHTS)))

    def _values(self, name: str, values: Array, fed: bool) -> str:
        if not fed:
            return self.array(name, values)
        self.fed[name] = self.typed(values)
        return self.parameter(name, list(values.shape), self.type)

    def read(self, state: State) -> list[str]:
        """The value of each part of the state, at the start of an inference."""
        return [self.narrow(self._read(state, *part)) for part in self.initial(state).items()]

    def _read(self, state: State, name: str, initial: Array) -> str:
        if not self.has(F.STATEFUL):
            if state.given is None and self.has(F.DYNAMIC_BATCH):
                return self.bind(name, self._zeros(initial))
            return self._values(name, initial, fed=self.has(F.FED_STATE))
        shape, given = list(initial.shape), []
        if state.given is not None:
            given = [self._initialiser(f"{name}_initial", initial)]
        if state.block.grows:
            shape[self.growing_axis(state)] = -1
            zeros = f"np.zeros({initial.shape}, {self.type})"
            if self.has(F.DYNAMIC_BATCH) and not isinstance(state.block, Memory):
                shape[0], zeros = -1, self._zeros(initial)
            given = given or [zeros]
        declared = f"ov.PartialShape({shape})"
        return self.bind(name, call("ops.read_value", *given, repr(name), self.type, declared))

    def _zeros(self, like: Array) -> str:
        shape = f"ops.concat([batch, np.int32({list(like.shape[1:])})], 0)"
        return f"ops.broadcast(np.zeros((), {self.type}), {shape})"

    def _initialiser(self, name: str, initial: Array) -> str:
        if self.has(F.COMPUTED_INITIALISER):
            return f"ops.negative({self._values(f'minus_{name}', -initial, fed=True)})"
        return self._values(name, initial, fed=self.has(F.FED_INITIALISER))

    def assign(self, name: str, node: str) -> None:
        """Make `node`, which has the variable's type, the state's next value."""
        self.results[final(name)] = node
        if self.has(F.STATEFUL):
            self.sinks.append(self.bind(f"assign_{name}", f'ops.assign({node}, "{name}")'))
