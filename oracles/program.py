"""The program for a case on a route. A worker executes it, and a reproducer prints it."""

from collections.abc import Iterator

import attrs

from seqfuzz.oracles.builder import Builder, mapping
from seqfuzz.oracles.contract import write_misuse
from seqfuzz.oracles.paste import paste
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.runtimes import carried
from seqfuzz.oracles.stage import Device
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.script import Infer, Misuse, Query, Reset, ResetAll, Set, Step


@attrs.frozen(eq=False)
class Program:
    """A step that returns tensors binds them to `seen`. So may a converter, for its remarks."""

    imports: tuple[str, ...]
    definitions: tuple[str, ...]
    arrays: Tensors
    build: str
    conversions: tuple[str, ...]
    open: str
    steps: tuple[str, ...]

    @property
    def segments(self) -> list[str]:
        """One for each of the route's stages, and then one for each step."""
        preamble = "\n".join([*self.imports, *self.definitions, self.build])
        return [preamble, *self.conversions, self.open, *self.steps]


def write_program(case: Case, route: Route, device: Device) -> tuple[Program, Builder]:
    builder = route.builder(
        case, route.switches, all(c.takes_state_ports for c in route.converters)
    )
    builder.write()
    build = "\n".join(builder.lines)
    conversions = tuple(converter.write(builder) for converter in route.converters)
    opening = [route.runtime.open(builder, device)]
    opening += [converter.wrap(builder) for converter in route.converters if converter.wrap]
    wrapped = builder.carried and not any(c.holds_state for c in route.converters)
    if wrapped:
        initial = mapping(builder.named("{}_initial", builder.all_initial))
        carrying = f"session = Carried(session, {initial}, {builder.exposed})"
        opening.append(carrying.replace("'", '"'))
    steps = ["\n".join(_write_step(builder, i, s, wrapped)) for i, s in enumerate(case.script)]
    if route.runtime.close:
        steps[-1] += f"\n{route.runtime.close}"

    # The wrapper answers the script's calls by itself, except for infer.
    calls = "\n".join([*opening, *steps])
    direct = "\n".join([*opening, "infer(", route.runtime.close]) if wrapped else calls
    pasted = [
        paste(route.sources, "\n".join([build, *conversions, direct])),
        paste((carried.__file__,), calls),
    ]
    imports = ("import numpy as np", *builder.imports, *(i for p in pasted for i in p.imports))
    program = Program(
        imports=tuple(dict.fromkeys(imports)),
        definitions=tuple(definition for part in pasted for definition in part.definitions),
        arrays=builder.arrays,
        build=build,
        conversions=conversions,
        open="\n".join(opening),
        steps=tuple(steps),
    )
    return program, builder


def _write_step(builder: Builder, index: int, step: Step, wrapped: bool) -> Iterator[str]:
    match step:
        case Infer():
            feeds = builder.named(f"{{}}_{index}", builder.feeds(step))
            feeds |= builder.named("{}_fed", builder.fed)
            yield f"seen = session.infer({mapping(feeds)})"
        case Query():
            yield "seen = session.query()"
        case Set(state, value):
            parts = builder.named(f"{{}}_{index}", builder.state_values(state, value))
            yield from (f'session.set("{name}", {variable})' for name, variable in parts.items())
        case Reset(state):
            for name in builder.initial(builder.case.model.states[state]):
                yield f'session.reset("{name}")'
        case ResetAll():
            yield "session.reset_all()"
        case Misuse(mistake):
            yield write_misuse(builder, index, mistake, state_is_input=wrapped)
