"""The code for a user's model's script, and for a metamorphic oracle's second pass over it."""

from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.program import Code, Names, literal
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model import variants
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.feeds import all_feeds, initial_states, streams_so_far
from seqfuzz.strategies.user_model.interface import Port, Role
from seqfuzz.strategies.user_model.moves import LONG_FROM

Index = tuple[slice, ...]

NEW_SESSION = "new_session()"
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
    F.REORDERED: "reordering the rows reorders the results",
    F.PADDING: "what lies under a mask changes nothing else",
}


def write_passes(
    case: UserCase, names: Names | None = None, session: str = NEW_SESSION, whole: bool = False
) -> Code:
    """A segment for each call, and as many again for a relation. Each binds `seen`.

    With `whole`, that has every output.
    """
    names, steps = names or Names(), range(len(case.script))
    # An artifact is reset, as a serving loop would. Its source, which says what is right, is not.
    resets = bool(case.against and case.interface.can_reset and case.relation is not F.FRESH_RESET)
    first = _Pass(case, names, session, resets=resets)
    first.methods = ["infer"] * len(steps) if whole else first.methods
    segments = [_first(first, step) for step in steps]
    return Code([*segments, *map("\n".join, _second(first))], names.arrays)


def write_states(case: UserCase, before: bool) -> Code:
    """As a first pass, but `seen` has the states and variables: before each call, or after it."""
    resets = bool(case.against and case.interface.can_reset)
    only = _Pass(case, Names(), NEW_SESSION, resets=resets)
    held = "**stream.session.query(), " * bool(case.interface.variables and not before)
    segments = []
    for step in range(len(case.script)):
        calling, reading = f"stream.infer({only.feeds(step)})", f"seen = {{{held}**stream.states}}"
        lines = (reading, calling) if before else (calling, reading)
        segments.append("\n".join([*only.opening(step), *lines]))
    return Code(segments, only.names.arrays)


def calls_in(case: UserCase) -> int:
    """How often the runtime is called, in both passes."""
    return sum(segment.count(".infer") for segment in write_passes(case).segments)


def compared_part(case: UserCase, port: Port) -> Index | None:
    """Which part of an output has to be the same in both passes."""
    axis = port.axis(case.interface.batch)
    if case.relation is F.REORDERED and axis is None:
        return None
    if case.relation is F.PADDING:
        return () if variants.has_steps(case.interface, port) else None
    if case.relation is not F.INDEPENDENT_ROWS:
        return ()
    return None if axis is None else (*[slice(None)] * axis, slice(1))


@attrs.define(eq=False)
class _Pass:
    case: UserCase
    names: Names
    session: str
    label: str = ""  # Sets its arrays' names apart.
    stream: str = "stream"
    resets: bool = False
    _feeds: list[Tensors] = attrs.Factory(lambda self: [*all_feeds(self.case)], takes_self=True)
    _states: dict[int, Tensors] = attrs.field(factory=dict)
    methods: list[str] = attrs.Factory(lambda self: [*self._methods()], takes_self=True)

    def of(self, case: UserCase, label: str, stream: str = "stream") -> "_Pass":
        return _Pass(case, self.names, self.session, label, stream)

    def feeds(self, step: int) -> str:
        return self._mapping(self._feeds[step], step)

    def opening(self, step: int) -> Iterator[str]:
        """What the serving loop does before the call."""
        interface, call, stream = self.case.interface, self.case.script[step], self.stream
        states = interface.having(Role.STATE)
        if self.case.begins_stream(step) and not (self.resets and step):
            fed_by = literal({port.name: port.fed_by for port in states})
            yield f"{stream} = Stream({self.session}, {fed_by}, {self.initial(step)})"
        elif call.restart:
            yield f"{stream}.reset({self.initial(step)})"
        if call.trim and interface.growing:
            yield f"{stream}.trim({call.trim}, {literal(interface.growing)})"
        if call.beams and states and not interface.having(Role.BEAMS):
            axes = {port.name: port.axis(interface.batch) for port in states}
            yield f"{stream}.reorder({list(call.beams)}, {literal(axes)})"

    def initial(self, step: int) -> str:
        made = initial_states(self.case.interface, self.case.script[step])
        return self._mapping(self._states.setdefault(step, made), step)

    def _mapping(self, tensors: Tensors, step: int) -> str:
        """The second pass needs the same arrays, as they were."""
        code = self.names.mapping(tensors, f"{step}{self.label}")
        return f"copied({code})" if tensors and self.case.source.format.works_in_place else code

    def _methods(self) -> Iterator[str]:
        """A cache is left out where it is large, and where it holds padding in a way of its own."""
        interface, against = self.case.interface, self.case.against
        fed = {port.fed_by for port in interface.having(Role.STATE)}
        wanted = against.outputs.keys() if against else {port.name for port in interface.outputs}
        for tokens in streams_so_far(self.case):
            cached = interface.decodes and (tokens.shape[1] > LONG_FROM or not tokens.all())
            hides = fed and wanted - fed and (cached or (against and fed.isdisjoint(wanted)))
            yield "infer_outputs" if hides else "infer"


def _first(first: _Pass, step: int) -> str:
    feeds, infer = first.feeds(step), f"stream.{first.methods[step]}"
    calling = f"seen = {infer}({feeds})"
    if first.case.relation is F.INPUTS_KEPT:
        calling = f"fed_{step} = copied({feeds})\nseen = {infer}(fed_{step})"
    elif first.case.relation is F.RESULTS_KEPT:
        calling = f"kept_{step} = {infer}({feeds})\nseen = copied(kept_{step})"
    return "\n".join([*first.opening(step), calling])


def _second(first: _Pass) -> Iterator[list[str]]:
    case, relation = first.case, first.case.relation
    if relation is F.STREAMING:
        yield from _in_chunks(first)
        return
    changes = {
        F.INDEPENDENT_ROWS: variants.with_alike_rows,
        F.REORDERED: variants.with_turning_rows,
        F.PADDING: variants.with_other_padding,
    }
    second = first.of(changes[relation](case), "_changed") if relation in changes else first
    other = (
        first.of(variants.unlike(case), "_other", "other") if relation is F.INTERLEAVED else None
    )
    for step in range(len(case.script) if relation else 0):
        if relation in (F.INPUTS_KEPT, F.RESULTS_KEPT):
            yield [f"seen = {'fed' if relation is F.INPUTS_KEPT else 'kept'}_{step}"]
            continue
        lines, feeds = [*second.opening(step)], second.feeds(step)
        calling = f"stream.{first.methods[step]}({feeds})"
        if relation is F.FRESH_RESET and case.begins_stream(step):
            lines = [f"stream.reset({second.initial(step)})"]
        elif other:
            lines += [*other.opening(step), f"other.infer({other.feeds(step)})"]
        # Before its first call, a variable of a dynamic shape has no shape to be set to.
        elif relation is F.SET_QUERIED and not case.begins_stream(step):
            lines += ["stream.restore(stream.save())"]
        elif relation is F.SNAPSHOT and not case.begins_stream(step):
            lines += ["saved = stream.save()", f"stream.infer({feeds})", "stream.restore(saved)"]
        elif relation is F.REORDERED:
            rows = np.argsort(variants.turned(case, step)).tolist()
            calling = f"rows_of({calling}, {rows}, {_axes(case, case.interface.batch)})"
        yield [*lines, f"seen = {calling}"]


def _in_chunks(first: _Pass) -> Iterator[list[str]]:
    case = first.case
    chunks = [variants.in_chunks(case, call) for call in case.script]
    second = first.of(attrs.evolve(case, script=sum(chunks, ())), "_chunk")
    at = 0
    for infer, calls in zip(first.methods, chunks, strict=True):
        lines = [*second.opening(at)]
        if len(calls) == 1:
            yield [*lines, f"seen = stream.{infer}({second.feeds(at)})"]
        else:
            yield [
                *lines,
                f"head = copied(stream.{infer}({second.feeds(at)}))",
                f"tail = copied(stream.{infer}({second.feeds(at + 1)}))",
                f"seen = joined(head, tail, {_axes(case, case.interface.time)})",
            ]
        at += len(calls)


def _axes(case: UserCase, name: str) -> str:
    axes = {port.name: port.axis(name) for port in case.interface.outputs}
    return literal({output: axis for output, axis in axes.items() if axis is not None})
