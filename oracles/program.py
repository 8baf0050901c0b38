"""The program for a case on a route. A worker executes it, and a reproducer prints it."""

from collections.abc import Iterator

import attrs

from seqfuzz.oracles.paste import paste
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.routes import Route
from seqfuzz.oracles.runtimes import carried
from seqfuzz.oracles.stage import Builder, Device, mapping
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.script import Infer, Query, Reset, ResetAll, Set, Step

SETUP_SEGMENTS = 2  # Building the model and opening the session come before the steps.


@attrs.frozen(eq=False)
class Program:
    """A step that returns tensors binds them to `seen`."""

    imports: tuple[str, ...]
    definitions: tuple[str, ...]
    arrays: Tensors
    build: str
    open: str
    steps: tuple[str, ...]

    @property
    def segments(self) -> list[str]:
        preamble = "\n".join([*self.imports, *self.definitions, self.build])
        return [preamble, self.open, *self.steps]


def write_program(case: Case, route: Route, device: Device) -> tuple[Program, Builder]:
    builder = route.builder(case)
    builder.write()
    opening = route.runtime.open(builder, device)
    if builder.carried:
        initial = {
            name: _named(builder, f"{name}_initial", {name: values})[name]
            for state in case.model.states.values()
            for name, values in builder.initial(state).items()
        }
        exposed = sorted(set(builder.outputs) & set(case.outputs))
        opening += f"\nsession = Carried(session, {mapping(initial)}, {exposed})".replace("'", '"')
    steps = tuple("\n".join(_write_step(builder, i, step)) for i, step in enumerate(case.script))
    calls = "\n".join([opening, *steps])
    # The wrapper answers every call but infer by itself.
    direct_calls = f"{opening} infer(" if builder.carried else calls
    pasted = [paste(route.runtime.source, direct_calls), paste(carried.__file__, calls)]
    imports = ("import numpy as np", *builder.imports, *(i for p in pasted for i in p.imports))
    program = Program(
        imports=tuple(dict.fromkeys(imports)),
        definitions=tuple(definition for part in pasted for definition in part.definitions),
        arrays=builder.arrays,
        build="\n".join(builder.lines),
        open=opening,
        steps=steps,
    )
    return program, builder


def _named(builder: Builder, pattern: str, tensors: Tensors) -> dict[str, str]:
    """Add the tensors to the program's arrays, and return the variable that holds each."""
    variables = {name: pattern.format(name) for name in tensors}
    builder.arrays |= {variables[name]: values for name, values in tensors.items()}
    return variables


def _write_step(builder: Builder, index: int, step: Step) -> Iterator[str]:
    match step:
        case Infer():
            feeds = _named(builder, f"{{}}_{index}", builder.feeds(step))
            feeds |= _named(builder, "{}_fed", builder.fed)
            yield f"seen = session.infer({mapping(feeds)})"
        case Query():
            yield "seen = session.query()"
        case Set(state, value):
            for name, values in builder.present(state, value).items():
                yield f'session.set("{name}", {builder.array(f"{name}_{index}", values)})'
        case Reset(state):
            for name in builder.initial(builder.case.model.states[state]):
                yield f'session.reset("{name}")'
        case ResetAll():
            yield "session.reset_all()"
