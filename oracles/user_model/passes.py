"""The code for a user's model's script, and for a metamorphic oracle's second pass over it."""

from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.program import Code, Names, literal
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model.case import Call, UserCase, all_feeds, initial_states
from seqfuzz.strategies.user_model.interface import TOTAL, Interface, Port, Role

Index = tuple[slice, ...]

PROMISES = {
    F.INPUTS_KEPT: "a call leaves its inputs as they were",
    F.RESULTS_KEPT: "results stay as they were returned",
    F.REPEATED: "a second run gives the same results",
    F.INTERLEAVED: "a second stream in between changes nothing",
    F.FRESH_RESET: "a reset gives the results of a new session",
    F.SET_QUERIED: "setting the state to what was read changes nothing",
    F.SNAPSHOT: "a restored state gives the same future",
    F.STREAMING: "a call in two chunks gives the results of the whole",
    F.INDEPENDENT_ROWS: "the first row does not depend on the others",
}


def write_passes(case: UserCase, names: Names | None = None) -> Code:
    """A segment for each call, and as many again for a relation. Each binds `seen`."""
    writer = _Writer(case, names or Names(), [*all_feeds(case)])
    steps = range(len(case.script))
    segments = [*map(writer.first, steps), *(map(writer.second, steps) if case.relation else ())]
    return Code(segments, writer.names.arrays)


def calls_in(case: UserCase) -> int:
    """How often the runtime is called, in both passes."""
    return sum(segment.count(".infer(") for segment in write_passes(case).segments)


def compared_part(case: UserCase, port: Port) -> Index | None:
    """Which part of an output has to be the same in both passes."""
    if case.relation is not F.INDEPENDENT_ROWS:
        return ()
    axis = port.axis(case.interface.batch)
    return None if axis is None else (*[slice(None)] * axis, slice(1))


def _split(interface: Interface, call: Call) -> int:
    """The steps in the first chunk, or 0 if the call is too short to split."""
    half = call.sizes[interface.time] // 2
    return half if half >= interface.axes[interface.time].low else 0


@attrs.frozen(eq=False)
class _Writer:
    case: UserCase
    names: Names
    feeds: list[Tensors]
    _states: dict[int, Tensors] = attrs.field(factory=dict)

    def first(self, step: int) -> str:
        feeds = self._mapping(self.feeds[step], step)
        if self.case.relation is F.INPUTS_KEPT:
            calling = f"fed_{step} = copied({feeds})\nseen = stream.infer(fed_{step})"
        elif self.case.relation is F.RESULTS_KEPT:
            calling = f"kept_{step} = stream.infer({feeds})\nseen = copied(kept_{step})"
        else:
            calling = f"seen = stream.infer({feeds})"
        return "\n".join([*self._opening(step, "stream"), calling])

    def second(self, step: int) -> str:
        return "\n".join(self._second(step))

    def _second(self, step: int) -> Iterator[str]:
        case, relation = self.case, self.case.relation
        feeds = self._mapping(self.feeds[step], step)
        if relation in (F.INPUTS_KEPT, F.RESULTS_KEPT):
            yield f"seen = {'fed' if relation is F.INPUTS_KEPT else 'kept'}_{step}"
            return
        if relation is F.FRESH_RESET:
            yield from [f"stream.reset({self._initial(step)})"] * case.begins_stream(step)
        else:
            yield from self._opening(step, "stream", alike_rows=relation is F.INDEPENDENT_ROWS)
        if relation is F.INTERLEAVED:
            yield from self._opening(step, "other")
            unlike = self._mapping(self._unlike(self.feeds[step]), f"{step}_other")
            yield f"other.infer({unlike})"
        # Before its first call, a variable of a dynamic shape has no shape to be set to.
        elif relation is F.SET_QUERIED and not case.begins_stream(step):
            yield "stream.restore(stream.save())"
        elif relation is F.SNAPSHOT and not case.begins_stream(step):
            yield from ("saved = stream.save()", f"stream.infer({feeds})", "stream.restore(saved)")
        elif relation is F.INDEPENDENT_ROWS:
            feeds = self._mapping(self._alike_rows(self.feeds[step]), f"{step}_alike")
        elif relation is F.STREAMING and (split := _split(case.interface, case.script[step])):
            for name, chunk in zip(("head", "tail"), self._chunks(step, split), strict=True):
                feeds = self._mapping(chunk, f"{step}_{name}")
                yield f"{name} = copied(stream.infer({feeds}))"
            axes = {port.name: port.axis(case.interface.time) for port in case.interface.outputs}
            timed = {name: axis for name, axis in axes.items() if axis is not None}
            yield f"seen = joined(head, tail, {literal(timed)})"
            return
        yield f"seen = stream.infer({feeds})"

    def _mapping(self, tensors: Tensors, label: object) -> str:
        """The second pass needs the same arrays, as they were."""
        code = self.names.mapping(tensors, label)
        return f"copied({code})" if tensors and self.case.source.format.works_in_place else code

    def _opening(self, step: int, variable: str, alike_rows: bool = False) -> Iterator[str]:
        if self.case.begins_stream(step):
            fed_by = {port.name: port.fed_by for port in self.case.interface.having(Role.STATE)}
            initial = self._initial(step, alike_rows)
            yield f"{variable} = Stream(new_session(), {literal(fed_by)}, {initial})"

    def _initial(self, step: int, alike_rows: bool = False) -> str:
        made = initial_states(self.case.interface, self.case.script[step])
        states = self._states.setdefault(step, made)
        if alike_rows:
            return self._mapping(self._alike_rows(states), f"{step}_alike")
        return self._mapping(states, step)

    def _ports(self, tensors: Tensors) -> Iterator[tuple[Port, Array]]:
        return ((p, tensors[p.name]) for p in self.case.interface.inputs if p.name in tensors)

    def _unlike(self, feeds: Tensors) -> Tensors:
        """Other values in the same range."""
        return feeds | {
            port.name: np.array(port.low + port.high - values.astype(float), port.dtype)
            for port, values in self._ports(feeds)
            if port.role in (Role.VALUES, Role.TOKENS)
        }

    def _alike_rows(self, tensors: Tensors) -> Tensors:
        return tensors | {
            port.name: values.take([0] * values.shape[axis], axis)
            for port, values in self._ports(tensors)
            if (axis := port.axis(self.case.interface.batch)) is not None
        }

    def _chunks(self, step: int, split: int) -> tuple[Tensors, Tensors]:
        time, feeds = self.case.interface.time, self.feeds[step]
        head, tail, rest = dict(feeds), dict(feeds), self.case.script[step].sizes[time] - split
        for port, values in self._ports(feeds):
            if (axis := port.axis(time)) is not None:
                head[port.name], tail[port.name] = map(np.array, np.split(values, [split], axis))
            elif (axis := port.axis(TOTAL)) is not None:
                head[port.name] = np.array(np.split(values, [-rest], axis)[0])
            elif port.role is Role.POSITIONS:
                tail[port.name] = np.array(values + split, port.dtype)
        return head, tail
