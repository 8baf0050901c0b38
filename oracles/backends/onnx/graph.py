"""Writing the nodes, inputs, outputs and constants of an ONNX graph."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import TypeVar

import attrs
import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.interpreter import Reference
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.caches import Cache
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.data.case import Case, State, final
from seqfuzz.strategies.data.script import Query
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F, Features

T = TypeVar("T")
CONTRIB = "com.microsoft"

_ELEMENT_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}
_IR_VERSIONS = {14: 8, 17: 8, 22: 10, 23: 11, 24: 12, 25: 13, 29: 14}

Dimensions = list[int | str | None]


class Code(str):
    """An attribute that is written as it is, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def element_type(dtype: str) -> Code:
    return Code(f"TensorProto.{_ELEMENT_TYPES.get(dtype, dtype.upper())}")


class OnnxGraph(Builder):
    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        super().__init__(case, switches, state_ports)
        self._nodes: list[str] = []
        self._casts: list[str] = []
        self._inputs: list[str] = []
        self._outputs: list[str] = []
        self._constants: list[str] = []
        self._bfloat16 = case.model.dtype is DType.BFLOAT16
        self._opsets = {"": 22 if self._bfloat16 else 14}
        self._numbers = itertools.count()
        self._narrowed: set[str] = set()

    def finish(self) -> None:
        for name, items in (
            ("nodes", self._nodes + self._casts),
            ("inputs", self._inputs),
            ("outputs", self._outputs),
            ("constants", self._constants),
        ):
            self._list(name, items)
        opsets = (call("helper.make_opsetid", repr(d), v) for d, v in self._opsets.items())
        ir_version = _IR_VERSIONS[self._opsets[""]]
        self.lines += [
            'graph = helper.make_graph(nodes, "model", inputs, outputs, constants)',
            f"opsets = [{', '.join(opsets)}]",
            f"model = helper.make_model(graph, opset_imports=opsets, ir_version={ir_version})",
        ]

    def _list(self, name: str, items: list[str]) -> None:
        self.lines += [f"{name} = [", *(f"    {item}," for item in items), "]"]

    def needs_opset(self, version: int, domain: str = "") -> None:
        self._opsets[domain] = max(version, self._opsets.get(domain, 0))

    def node(self, operator: str, inputs: list[str], outputs: list[str], **given: object) -> str:
        # An optional input or output is an empty name, or nothing at all at the end.
        names = [" ".join(listed).rstrip().split(" ") for listed in (inputs, outputs)]
        self._nodes.append(call("helper.make_node", repr(operator), *names, **given))
        return outputs[0]

    def fresh(self, stem: str) -> str:
        return f"{stem.lower()}_{next(self._numbers)}"

    def op(self, operator: str, *inputs: str, into: str = "", **given: object) -> str:
        """A node with one output."""
        return self.node(operator, list(inputs), [into or self.fresh(operator)], **given)

    @contextlib.contextmanager
    def body(self, name: str, inputs: Mapping[str, str], outputs: dict[str, str]) -> Iterator[None]:
        """Nodes written meanwhile make the graph `name`. Both mappings give each tensor's type."""
        outer, self._nodes = self._nodes, []
        yield
        self._list("nodes", self._nodes)
        self._list("inputs", list(inputs.values()))
        self._list("outputs", list(outputs.values()))
        self.lines.append(f'{name} = helper.make_graph(nodes, "{name}", inputs, outputs)')
        self._nodes = outer

    def declared(self, shape: tuple[int, ...], batch: int, time: int | None = None) -> Dimensions:
        declared: Dimensions = list(shape)
        if time is not None and self.has(F.DYNAMIC_TIME):
            declared[time] = "time"
        if self.has(F.DYNAMIC_BATCH):
            declared[batch] = "batch"
        if self.has(F.BATCH_FIRST) and len(shape) == 3:
            declared[:2] = declared[1::-1]
        return declared

    def value(self, name: str, shape: Dimensions, dtype: str | None = None) -> str:
        element = element_type(dtype or self.case.model.dtype.carrier)
        return call("helper.make_tensor_value_info", repr(name), element, shape)

    def input(self, name: str, shape: Dimensions, dtype: str | None = None) -> str:
        self._inputs.append(self.value(name, shape, dtype))
        return name

    def constant(self, name: str, values: Array) -> str:
        if name not in self.arrays:
            self.arrays[name] = values
            self._constants.append(f'numpy_helper.from_array({name}, "{name}")')
        return name

    def integers(self, *values: int, scalar: bool = False) -> str:
        """A constant that is named after its values."""
        name = "_".join(["int" if scalar else "ints", *map(str, values)]).replace("-", "minus")
        return self.constant(name, np.array(values[0] if scalar else values, np.int64))

    def size(self, tensor: str, axis: int, scalar: bool = False) -> str:
        return self.op("Gather", self.op("Shape", tensor), self.integers(axis, scalar=scalar))

    def narrow(self, name: str) -> str:
        if self._bfloat16 and name not in self._narrowed:
            self._narrowed.add(name)
            self.cast(name, "bfloat16", into=f"{name}_bf16")
        return f"{name}_bf16" if self._bfloat16 else name

    def output(self, name: str, rank: int, integers: str | None = None) -> str:
        """Declare an output, and return the name that the next node should write to."""
        self.outputs.append(name)
        self._outputs.append(self.value(name, [None] * rank, integers))
        if integers or not self._bfloat16:
            return name
        cast = ('"Cast"', [f"{name}_bf16"], [name])
        self._casts.append(call("helper.make_node", *cast, to=element_type("float32")))
        return f"{name}_bf16"

    def final(self, name: str, rank: int, integers: str | None = None) -> str:
        """As `output` for the next value of a state, or empty if nothing wants that."""
        return self.output(final(name), rank, integers) if final(name) in self.returned else ""

    def weights(self, name: str, values: Array) -> str:
        if name in self.fed:  # Two operators share them.
            return self.narrow(name)
        if self.has(F.FED_WEIGHTS):
            self.fed[name] = self.typed(values)
            return self.narrow(self.input(name, list(values.shape)))
        return self.narrow(self.constant(name, self.typed(values)))

    def state(self, state: State) -> list[str]:
        """The tensor for each part of the state, or empty names if it is left out."""
        parts = self.initial(state)
        if not self.carried and state.given is None:
            return [""] * len(parts)
        is_constant = not self.carried and not self.has(F.FED_STATE)
        self.fed |= {} if is_constant or self.carried else parts

        def tensor(name: str, values: Array) -> str:
            integers = self.integer_type(values)
            if is_constant:
                self.constant(name, values)
            else:
                self.input(name, self._shape_of(state, name, values), integers)
            return name if integers else self.narrow(name)

        return [*itertools.starmap(tensor, parts.items())]

    def ports(self, state: State) -> tuple[list[str], list[str]]:
        """The names of the state's parts, before and after. "" is zeros, or is not returned."""
        held, parts = self.state(state), self.initial(state).items()
        return held, [self.final(name, v.ndim, self.integer_type(v)) for name, v in parts]

    def integer_type(self, part: Array) -> str | None:
        """That of a part of a state, unless it has the model's own."""
        return None if part.dtype == self.case.model.dtype.carrier else part.dtype.name

    def _shape_of(self, state: State, name: str, part: Array) -> Dimensions:
        mixer = isinstance(state.block, Mixer)
        shape = self.declared(part.shape, batch=0) if mixer else self.declared(state.shape, batch=1)
        if self.carried and (growing := self.growing_axis(state, name)) is not None:
            shape[growing] = f"past{state.name[1:]}"
        if F.FORKED in features_of(self.case):
            shape[0] = "rows"  # Those before the beams.
        return shape

    def unless(self, default: T, value: T) -> T | None:
        """An attribute, which is left out at its default unless the case writes those out."""
        return value if value != default or self.has(F.WRITTEN_DEFAULTS) else None

    def scalar(self, name: str, value: float) -> str:
        """In the model's type."""
        return self.narrow(self.constant(name, self.typed(np.array(value)).reshape(())))

    def cast(self, tensor: str, dtype: str, into: str = "") -> str:
        return self.op("Cast", tensor, into=into, to=element_type(dtype))

    def sliced(self, tensor: str, start: int, end: int | str, axis: int, step: int = 1) -> str:
        """`end` may be a tensor of one element."""
        bounds = (b if isinstance(b, str) else self.integers(b) for b in (start, end, axis, step))
        return self.op("Slice", tensor, *bounds)

    def cache(self, state: State) -> Cache:
        cache = super().cache(state)
        if not self.has(F.GROUP_QUERY):
            return attrs.evolve(
                cache, has_origins=self.has(F.CACHE_INDIRECTION) and self.takes_beams
            )
        # It keeps no padding, so a padded cache's rows differ in length.
        has_length = cache.has_length or (cache.has_tokens and self.carried)
        step = self.int8_step if self.has(F.INT8_CACHE) else 0
        return attrs.evolve(cache, has_length=has_length, has_tokens=False, step=step)

    @functools.cached_property
    def int8_step(self) -> float:
        """The least power of two with which no key or value of the script is clipped."""
        reference, largest = Reference(self.case, Exact()), 2.0**-20
        for step in (Query(), *self.case.script):
            reference.run(step)
            held = reference.run(Query())
            sizes = (abs(held[cache.name]).max(initial=0) for cache in self.case.model.caches)
            largest = max(largest, *sizes)
        return float(2 ** np.ceil(np.log2(min(largest, 1e30) / 120)))

    def zeros(self, like: Array, batch_axis: int, flow: str) -> str:
        """Zeros of that shape, with as many rows as the sequence `flow` has."""
        dynamic = self.has(F.DYNAMIC_BATCH)
        zeros = np.zeros_like(like.take([0], batch_axis) if dynamic else like)
        tensor = self.narrow(self.constant(self.fresh("zeros"), zeros))
        if not dynamic:
            return tensor
        trailing = self.integers(*[1] * (like.ndim - batch_axis - 1))
        return self.op("Expand", tensor, self.op("Concat", self.size(flow, 1), trailing, axis=0))
